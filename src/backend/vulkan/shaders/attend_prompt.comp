#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "queries.glsl"

// Attention for a prompt, with the very sums of attend.comp. Its rows have no branches, so a span is a page. A
// workgroup has kPromptQueries queries, so that each key and value that it loads is used many times.
const int kDimThreads = kDims <= 64 ? 64 : kDims <= 128 ? 128 : kThreads;
const int kOwnQueries = kQueries * kDimThreads / kThreads;  // Whose values a thread adds up.
const int kScoredQueries = kQueries / 4;

shared vec2 factors[kQueries];  // The folds, at the end.

int query_quads[kScoredQueries];  // Where each starts, of those that this thread scores.

// A quad takes four keys and a quarter of the queries, and each thread is left with one key's scores.
void score_keys(Address page, int start, ivec2 sight) {
  const int four = thread_index() / 4 % 16;
  const ivec4 slots = clamp(start + 4 * four + ivec4(0, 1, 2, 3), sight.x, sight.y - 1);
  const float scale = key_scale_of(page, slots[quad_lane()]);
  vec4 sums[kScoredQueries];
  [[unroll]] for (int query = 0; query < kScoredQueries; ++query) sums[query] = vec4(0);
  [[dont_unroll]] for (int run = 0; run < kDims / kDimRun; ++run) {
    uvec4 keys[4];
    [[unroll]] for (int i = 0; i < 4; ++i) keys[i] = load_key_run(vector_in(page, kv_head, slots[i]), run);
    [[unroll]] for (int query = 0; query < kScoredQueries; ++query) {
      FloatQuads own = FloatQuads(after(args.turned_queries, 16 * (query_quads[query] + 8 * run + 2 * quad_lane())));
      const vec4 first = own.at[0];
      const vec4 second = own.at[1];
      [[unroll]] for (int i = 0; i < 4; ++i) sums[query][i] = with_run(sums[query][i], keys[i], first, second);
    }
  }
  const bool is_odd = (quad_lane() & 1) != 0;
  const bool is_high = (quad_lane() & 2) != 0;
  [[unroll]] for (int query = 0; query < kScoredQueries; ++query) {
    const vec4 own = sums[query];
    const vec2 pair = (is_odd ? own.yw : own.xz) + subgroupShuffleXor(is_odd ? own.xz : own.yw, 1);
    const float sum = (is_high ? pair.y : pair.x) + subgroupShuffleXor(is_high ? pair.x : pair.y, 2);
    weights[thread_index() / 64 * kScoredQueries + query][four / 4][quad_lane()][four % 4] = sum * scale;
  }
}

void main() {
  const int thread = thread_index();
  find_queries();
  const ivec2 all_sight =
      ivec2(sight_of(place_at(args.places, first_row)).x, sight_of(place_at(args.places, first_row + rows - 1)).y);
  const int own_row = thread / 4 / kBlockHeads;
  ivec2 own_sight = sight_of(place_at(args.places, first_row + min(own_row, rows - 1)));
  if (own_row >= rows) own_sight = ivec2(0);
  [[unroll]] for (int query = 0; query < kScoredQueries; ++query) {
    query_quads[query] = max(row_head_of(thread / 64 * kScoredQueries + query), 0) * (kDims / 4);
  }
  const int first_query = thread / kDimThreads * kOwnQueries;
  const int first_dim = thread % kDimThreads;

  vec2 fold = kEmptyFold;
  float sums[kRounds][kOwnQueries];
  [[unroll]] for (int i = 0; i < kRounds * kOwnQueries; ++i) sums[i / kOwnQueries][i % kOwnQueries] = 0;
  [[dont_unroll]] for (int start = all_sight.x / kSpan * kSpan; start < all_sight.y; start += kSpan) {
    const Address page = page_of(args.table, start);
    barrier();
    find_value(page, clamp(start + thread / 4, all_sight.x, all_sight.y - 1));
    score_keys(page, start, all_sight);
    barrier();
    load_values(min(first_dim, kDims - 1) / 4);
    if (thread / 4 < kQueries) {
      const vec2 own = add_fold(fold, weigh_keys(thread / 4, own_sight - start));
      if (quad_lane() == 0) factors[thread / 4] = own;
    }
    barrier();
    [[unroll]] for (int round = 0; round < kRounds; ++round) {
      if (round > 0) load_values(min(round * kThreads + first_dim, kDims - 1) / 4);
      [[unroll]] for (int first = 0; first < kOwnQueries; first += kValueQueries) {
        float totals[kValueQueries];
        add_values(first_query + first, totals);
        [[unroll]] for (int i = 0; i < kValueQueries; ++i) {
          sums[round][first + i] = folded(sums[round][first + i], totals[i], factors[first_query + first + i]);
        }
      }
    }
  }

  barrier();
  if (thread / 4 < kQueries && quad_lane() == 0) factors[thread / 4] = fold;
  barrier();
  [[unroll]] for (int i = 0; i < kRounds * kOwnQueries; ++i) {
    const int query = first_query + i % kOwnQueries;
    if (row_head_of(query) < 0) continue;
    store_result(row_head_of(query), i / kOwnQueries * kThreads + first_dim, sums[i / kOwnQueries][i % kOwnQueries],
                 factors[query]);
  }
}
