#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "gating.glsl"

// Sixteen threads for each head.
layout(local_size_x = kThreads) in;
layout(push_constant) uniform Arguments { GateArgs args; };

void main() {
  const int head = min(int(gl_GlobalInvocationID.x) / 16, args.heads - 1);
  const int first = (gl_GlobalInvocationID.x < 16 * args.heads ? thread_index() % 16 : 16) * kGateRun;
  const Address row = row_at(args.values, head, args.head_dims);
  vec4 values[4];
  [[unroll]] for (int i = 0; i < 4; ++i) values[i] = load_four(row, first + 4 * i, args.head_dims);
  const Address gates = row_at(args.gates, head, args.head_dims);
  gate_head(values, gates, args.head_norm, first, args.head_dims, args.head_scale, args.epsilon);
  [[unroll]] for (int i = 0; i < 4; ++i) store_four(row, first + 4 * i, args.head_dims, values[i]);
}
