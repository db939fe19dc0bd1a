#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

const int kWorkgroup = kThreads;
#include "gating.glsl"
#include "rotation.glsl"
#include "workgroup.glsl"

// Normalises, rotates and rounds a product's input. A quad for each block of each row.
layout(local_size_x = kThreads) in;
layout(push_constant) uniform Arguments { PrepareArgs args; };
layout(constant_id = 0) const int kForm = kByteInputs;
layout(constant_id = 1) const bool kHasNorm = false;
layout(constant_id = 2) const bool kHasSigns = false;
layout(constant_id = 3) const bool kHasGates = false;
layout(constant_id = 4) const bool kIsLong = false;  // A row takes more than one workgroup.

const int kParts = kForm == kByteInputs ? 5 : kForm == kHalfInputs ? 9 : 16;

uvec2 packed_halves(vec4 codes) { return uvec2(packHalf2x16(codes.xz), packHalf2x16(codes.yw)); }

void main() {
  const int row = int(gl_WorkGroupID.y);
  const int first = 16 * int(gl_GlobalInvocationID.x);
  const Address source = row_at(args.values, row, args.cols);
  vec4 values[4];
  vec4 weights[4];
  vec4 squares = vec4(0);
  [[unroll]] for (int i = 0; i < 4; ++i) {
    values[i] = load_four(source, first + 4 * i, args.cols);
    squares = fma(values[i], values[i], squares);
    weights[i] = args.rotated != 0 ? rotation_factors(args.rotation, first % kBlockCols + 4 * i) : vec4(1);
    if (kHasNorm) weights[i] *= load_four(args.norm, first + 4 * i, args.cols);
    if (kHasSigns) weights[i] *= load_four(args.signs, first + 4 * i, args.cols);
  }
  if (kHasGates) {
    const int start = min(first, args.cols - 1) / args.head_dims * args.head_dims;
    const Address gates = after(row_at(args.gates, row, args.cols), 4 * start);
    gate_head(values, gates, args.head_norm, first - start, args.head_dims, args.head_scale, args.epsilon);
  }
  float rms = 1;
  if (kHasNorm && kIsLong) rms = row_rms_scale(source, args.cols, args.epsilon);
  if (kHasNorm && !kIsLong) rms = rms_scale(workgroup_sum(sum_of(squares)), args.cols, args.epsilon);

  const int block = first / kBlockCols;
  const int blocks = (args.cols + kBlockCols - 1) / kBlockCols;
  if (block >= blocks) return;
  [[unroll]] for (int i = 0; i < 4; ++i) values[i] = values[i] * rms * weights[i];
  if (args.rotated != 0) hadamard(values);

  const int step = args.interleave;
  const int row_parts = (blocks + step - 1) / step * step * kParts;
  WordQuads parts = WordQuads(nth(args.prepared, row * row_parts + block / step * step * kParts + block % step, 16));
  const int lane = quad_lane();
  if (kForm == kFloatInputs) {
    [[unroll]] for (int i = 0; i < 4; ++i) parts.at[(4 * lane + i) * step] = floatBitsToUint(values[i]);
    return;
  }

  float largest = 1e-30;
  [[unroll]] for (int i = 0; i < 4; ++i) {
    const vec4 sizes = abs(values[i]);
    largest = max(largest, max_of(args.by_pairs != 0 ? sizes + sizes.yxwz : sizes));
  }
  largest = quad_max(largest);
  vec4 totals = vec4(0);
  [[unroll]] for (int i = 0; i < 4; ++i) {
    values[i] = roundEven(values[i] * (127.0 / largest));
    totals += values[i];
  }
  if (kForm == kByteInputs) {
    parts.at[lane * step] =
        uvec4(packed_bytes(values[0]), packed_bytes(values[1]), packed_bytes(values[2]), packed_bytes(values[3]));
  } else {
    parts.at[2 * lane * step] = uvec4(packed_halves(values[0]), packed_halves(values[1]));
    parts.at[(2 * lane + 1) * step] = uvec4(packed_halves(values[2]), packed_halves(values[3]));
  }
  // The last part has the scale, the sums of each half's codes, and as f16 those of each half's first quarter.
  const float quarter = sum_of(totals);
  const vec2 own = vec2(quarter + subgroupShuffleXor(quarter, 1), quarter);
  const vec2 other = subgroupShuffleXor(own, 2);
  if (lane != 0) return;
  parts.at[(kParts - 1) * step] =
      uvec4(floatBitsToUint(vec3(largest / 127.0, own.x, other.x)), packHalf2x16(vec2(own.y, other.y)));
}
