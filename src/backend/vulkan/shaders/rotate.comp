#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "results.glsl"
#include "rotation.glsl"

// A thread for each 16 outputs of each row.
layout(local_size_x = kThreads) in;
layout(push_constant) uniform Arguments { RotateArgs args; };

void finish_sums(int side, int first, out vec4 values[4]) {
  const Address row = row_at(args.sums[side], int(gl_WorkGroupID.y), args.outputs);
  [[unroll]] for (int i = 0; i < 4; ++i) values[i] = load_four(row, first + 4 * i, args.outputs);
  hadamard(values);
  [[unroll]] for (int i = 0; i < 4; ++i) {
    values[i] *= kHadamardScale * load_four(args.signs[side], first + 4 * i, args.outputs);
    if (is_set(args.biases[side])) values[i] += load_four(args.biases[side], first + 4 * i, args.outputs);
  }
}

void main() {
  const int first = 16 * int(gl_GlobalInvocationID.x);
  vec4 values[4];
  finish_sums(0, first, values);
  if (args.activation != kNoActivation) {
    vec4 ups[4];
    finish_sums(1, first, ups);
    [[unroll]] for (int i = 0; i < 4; ++i) values[i] = gated_values(args.activation, values[i], ups[i]);
  }
  const Address row = row_at(args.results, int(gl_WorkGroupID.y), args.outputs);
  [[unroll]] for (int i = 0; i < 4; ++i) {
    store_results(row, first + 4 * i, args.outputs, values[i], args.scale, args.cap, args.accumulate != 0,
                  load_four(row, first + 4 * i, args.outputs));
  }
}
