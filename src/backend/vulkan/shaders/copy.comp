#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

layout(local_size_x = kThreads) in;
layout(push_constant) uniform Arguments { CopyArgs args; };

void main() {
  const int threads = int(gl_NumWorkGroups.x) * kThreads;
  const int quads = ((args.from.x | args.to.x) & 15) == 0 ? args.words / 4 : 0;
  for (int i = int(gl_GlobalInvocationID.x); i < quads; i += threads) {
    uvec4 words = uvec4(0);
    if (is_set(args.from)) words = WordQuads(args.from).at[i];
    WordQuads(args.to).at[i] = words;
  }
  for (int i = 4 * quads + int(gl_GlobalInvocationID.x); i < args.words; i += threads) {
    uint word = 0;
    if (is_set(args.from)) word = Words(args.from).at[i];
    Words(args.to).at[i] = word;
  }
}
