#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

// A thread for each channel of each row.
layout(local_size_x = kThreads) in;
layout(push_constant) uniform Arguments { ConvolveArgs args; };
layout(constant_id = 0) const int kTaps = 4;

int channel;

float at(Address rows, int row) { return Floats(row_at(rows, row, args.channels)).at[channel]; }

// Nodes below 0 are the history's. This pass's inputs are read at their source, since others are yet to store them.
float input_of(int node) {
  const int row = node - args.first_node;
  if (args.gated != 0 && row >= 0) return at(args.projected, 3 * row) * at(args.projected, 3 * row + 2);
  return at(row >= 0    ? args.projected
            : node >= 0 ? args.inputs
                        : args.history,
            row >= 0    ? row
            : node >= 0 ? node
                        : kTaps - 1 + node);
}

void main() {
  channel = int(gl_GlobalInvocationID.x);
  if (channel >= args.channels) return;
  const int row = int(gl_WorkGroupID.y);
  uvec2 branch = place_at(args.places, row).branch;
  int node = args.first_node + row;
  float inputs[kTaps];
  [[unroll]] for (int age = 0; age < kTaps; ++age) {
    inputs[age] = input_of(node);
    if (is_set(branch)) branch ^= node < 32 ? uvec2(1u << node, 0) : uvec2(0, 1u << (node - 32));
    node = branch.y != 0 ? 32 + findMSB(branch.y) : branch.x != 0 ? findMSB(branch.x) : node - 1;
  }
  precise float sum = is_set(args.bias) ? at(args.bias, 0) : 0.0;
  [[unroll]] for (int age = 0; age < kTaps; ++age) sum += inputs[age] * at(args.weights, kTaps - 1 - age);
  sum *= args.gated != 0 ? at(args.projected, 3 * row + 1) : sigmoid(sum);
  Floats(row_at(args.inputs, args.first_node + row, args.channels)).at[channel] = inputs[0];
  Floats(row_at(args.results, row, args.channels)).at[channel] = sum;
}
