#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

// A thread for each channel.
layout(local_size_x = kThreads) in;
layout(push_constant) uniform Arguments { HistoryArgs args; };

void main() {
  const int channel = int(gl_GlobalInvocationID.x);
  if (channel >= args.channels) return;
  for (int i = 0, source = args.count; i < args.kept; ++i, ++source) {
    const Address from = source < args.kept ? row_at(args.from, source, args.channels)
                                            : row_at(args.inputs, args.nodes[source - args.kept], args.channels);
    Floats(row_at(args.to, i, args.channels)).at[channel] = Floats(from).at[channel];
  }
}
