#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

// A workgroup for each row. GLSL's own sine is too coarse, and far worse for the angles of a long context.
layout(local_size_x = kThreads) in;
layout(push_constant) uniform Arguments { CosSinArgs args; };

// What is left of an angle from 1/2 to 2^23 after whole turns, in 2^32nds of a turn.
uint phase_of(float angle) {
  const uint bits = floatBitsToUint(angle);
  const uint digits = (bits & 0x7FFFFF) | 0x800000;
  const int shift = 150 - int(bits >> 23);
  uint high;
  uint middle;
  uint carried;
  uint low;
  umulExtended(digits, 0x28BE60DBu, high, middle);  // These two words are 2^64 / (2 pi).
  umulExtended(digits, 0x9391054Au, carried, low);
  const uvec2 turns = after(uvec2(middle, high), carried);
  return turns.x >> shift | turns.y << (32 - shift);
}

vec2 cos_sin_of(float angle) {
  float x = abs(angle);
  uint quarter = 0;
  if (x >= 0.5) {
    const uint phase = phase_of(x);
    quarter = (phase + 0x20000000) >> 30;
    x = float(int(phase - (quarter << 30))) * 1.4629180792671596e-9;
  }
  const float s = x * x;
  vec2 result = vec2(1.0 + s * (-0.5 + s * (1.0 / 24 + s * (-1.0 / 720 + s * (1.0 / 40320 - s / 3628800)))),
                     x + x * s * (-1.0 / 6 + s * (1.0 / 120 + s * (-1.0 / 5040 + s / 362880))));
  if ((quarter & 1) != 0) result = vec2(-result.y, result.x);
  if ((quarter & 2) != 0) result = -result;
  return vec2(result.x, angle < 0 ? -result.y : result.y);
}

void main() {
  const float position = float(place_at(args.places, int(gl_WorkGroupID.x)).position);
  Floats row = Floats(row_at(args.cos_sin, int(gl_WorkGroupID.x), 2 * args.pairs));
  for (int pair = thread_index(); pair < args.pairs; pair += kThreads) {
    const vec2 both = cos_sin_of(position * Floats(args.frequencies).at[pair]);
    row.at[pair] = both.x;
    row.at[args.pairs + pair] = both.y;
  }
}
