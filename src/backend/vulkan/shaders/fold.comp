#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "kv_pages.glsl"
#include "spans.glsl"

// Folds the partials. A thread for each dimension of each head of each row.
layout(local_size_x = kStoreThreads) in;

const int kAtOnce = 12;

void main() {
  const int row_head = int(gl_WorkGroupID.y);
  const int dim = int(gl_GlobalInvocationID.x);
  if (dim >= args.dims) return;
  const ivec2 sight = sight_of(place_at(args.places, row_head / args.heads));
  const int spans = (sight.y - 1) / kSpan - sight.x / kSpan + 1;
  vec2 fold = kEmptyFold;
  float sum = 0;
  for (int first = 0; first < spans; first += kAtOnce) {
    vec3 loaded[kAtOnce];
    [[unroll]] for (int i = 0; i < kAtOnce; ++i) {
      Floats partial = partial_at(row_head, min(first + i, spans - 1));
      loaded[i] = vec3(partial.at[kDims], partial.at[kDims + 1], partial.at[dim]);
    }
    [[unroll]] for (int i = 0; i < kAtOnce; ++i) {
      if (first + i < spans) sum = folded(sum, loaded[i].z, add_fold(fold, loaded[i].xy));
    }
  }
  store_result(row_head, dim, sum, fold);
}
