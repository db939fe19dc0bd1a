#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

// Adds up each row's experts, in the order of their numbers. A thread for each column.
layout(local_size_x = kThreads) in;
layout(push_constant) uniform Arguments { CombineArgs args; };

const int kAtOnce = 8;

void main() {
  const int col = int(gl_GlobalInvocationID.x);
  if (col >= args.width) return;
  const int first_route = int(gl_WorkGroupID.y) * args.picks;
  Floats results = Floats(row_at(args.results, int(gl_WorkGroupID.y), args.width));
  Words routes = Words(row_at(args.routes, first_route, 2));
  Floats products = Floats(row_at(args.products, first_route, args.width));
  precise float sum = 0;
  if (is_set(args.table)) sum = results.at[col];
  for (int first = 0; first < args.picks; first += kAtOnce) {
    precise float weighted[kAtOnce];
    [[unroll]] for (int i = 0; i < kAtOnce; ++i) {
      const int pick = min(first + i, args.picks - 1);
      weighted[i] = products.at[pick * args.width + col] * uintBitsToFloat(routes.at[2 * pick + 1]);
    }
    [[unroll]] for (int i = 0; i < kAtOnce; ++i) {
      if (first + i >= args.picks) continue;
      if (is_set(args.table)) {
        const int expert = int(routes.at[2 * (first + i)]);
        if (expert >= args.experts || !is_set(WordPairs(args.table).at[expert])) continue;
      }
      sum += weighted[i];
      if (args.apart_stride != 0) results.at[(first + i) * args.apart_stride + col] += weighted[i];
    }
  }
  if (args.apart_stride == 0) results.at[col] = sum;
}
