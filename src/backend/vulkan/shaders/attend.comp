#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "queries.glsl"

// Attention for a few rows. With partials a workgroup takes one span. Where a tree's rows see different keys, in at
// most two spans, each row then has a workgroup of its own.
const bool kLoadsValuesEarly = kQueries <= 4;  // With more, there are too few registers.

shared vec4 queries[kQueries][kDims / 4];
shared vec2 span_folds[kQueries];

// A quad for each key. Keys and values are loaded a barrier ahead of their use, so that all the loads overlap.
uvec4 key_words[kDims / kDimRun];
float key_scale;

void load_key(int slot) {
  const Address page = page_of(args.table, slot);
  const Address vector = vector_in(page, kv_head, slot);
  [[unroll]] for (int run = 0; run < kDims / kDimRun; ++run) key_words[run] = load_key_run(vector, run);
  key_scale = key_scale_of(page, slot);
  find_value(page, slot);
}

void score_key() {
  float sums[kQueries];
  [[unroll]] for (int query = 0; query < kQueries; ++query) sums[query] = 0;
  [[unroll]] for (int run = 0; run < kDims / kDimRun; ++run) {
    const int eighth = 4 * run + quad_lane();
    [[unroll]] for (int query = 0; query < kQueries; ++query) {
      sums[query] = with_run(sums[query], key_words[run], queries[query][2 * eighth], queries[query][2 * eighth + 1]);
    }
  }
  [[unroll]] for (int query = 0; query < kQueries; ++query) {
    const float score = quad_sum(sums[query]) * key_scale;
    if (quad_lane() == 0) weights[query][thread_index() / 64][thread_index() / 4 % 4][thread_index() / 16 % 4] = score;
  }
}

// Below this, the row's positions are their own slots.
int straight_end(Place place) {
  const int count = node_count(place.branch);
  const int first_gap = lowest_node(~place.branch);
  return count == 64 || first_gap == count ? 0x7FFFFFFF : place.common_slots + first_gap;
}

void main() {
  const int thread = thread_index();
  find_queries();

  ivec2 all_sight = ivec2(0x7FFFFFFF, 0);
  int common_end = 0x7FFFFFFF;
  int first_spans[kBlockRows];
  [[unroll]] for (int row = 0; row < kBlockRows; ++row) {
    const Place place = place_at(args.places, first_row + min(row, rows - 1));
    all_sight = ivec2(min(all_sight.x, sight_of(place).x), max(all_sight.y, sight_of(place).y));
    common_end = min(common_end, straight_end(place));
    first_spans[row] = sight_of(place).x / kSpan;
  }
  const int own_row = thread / 4 / kBlockHeads;
  ivec2 own_sight = sight_of(place_at(args.places, first_row + min(own_row, rows - 1)));
  if (own_row >= rows) own_sight = ivec2(0);
  [[unroll]] for (int round = 0; round * kThreads < kQueries * kDims / 4; ++round) {
    const int i = min(round * kThreads + thread, kQueries * kDims / 4 - 1);
    const vec4 four =
        FloatQuads(row_at(args.turned_queries, max(row_head_of(i / (kDims / 4)), 0), kDims)).at[i % (kDims / 4)];
    if (i == round * kThreads + thread) queries[i / (kDims / 4)][i % (kDims / 4)] = four;
  }

  int first_span = all_sight.x / kSpan;
  int end = all_sight.y;
  ivec2 apart_rows = ivec2(0, rows);
  if (is_set(args.partials)) {
    // The slow ones, which follow a branch, come first.
    const int index = int(gl_WorkGroupID.z);
    const int apart = index - 2 * kBlockRows;
    first_span = apart < 0 ? common_end / kSpan + index / kBlockRows : first_span + apart;
    apart_rows = ivec2(index % kBlockRows, index % kBlockRows + 1);
    if (first_span > (all_sight.y - 1) / kSpan || (apart < 0 ? apart_rows.x >= rows : first_span >= common_end / kSpan))
      return;
    end = (first_span + 1) * kSpan;
  }

  vec2 folds[kQueries];
  float sums[kRounds][kQueries];
  [[unroll]] for (int query = 0; query < kQueries; ++query) {
    folds[query] = kEmptyFold;
    [[unroll]] for (int round = 0; round < kRounds; ++round) sums[round][query] = 0;
  }
  [[dont_unroll]] for (int start = first_span * kSpan; start < end; start += kSpan) {
    const bool is_common = start + kSpan <= common_end;
    [[dont_unroll]] for (int row = apart_rows.x; row < (is_common ? apart_rows.x + 1 : apart_rows.y); ++row) {
      // A position that nobody sees stands for the nearest that somebody does, whose page is sure to be there.
      int slot = clamp(start + thread / 4, all_sight.x, all_sight.y - 1);
      if (!is_common) {
        const Place place = place_at(args.places, first_row + row);
        slot = clamp(slot, sight_of(place).x, sight_of(place).y - 1);
        if (slot >= place.common_slots) slot = place.common_slots + nth_node(place.branch, slot - place.common_slots);
      }
      barrier();
      load_key(slot);
      barrier();
      if (kLoadsValuesEarly) load_values(min(thread, kDims - 1) / 4);
      score_key();
      barrier();
      if (thread / 4 < kQueries) {
        const vec2 fold = weigh_keys(thread / 4, is_common || own_row == row ? own_sight - start : ivec2(0));
        if (quad_lane() == 0) span_folds[thread / 4] = fold;
      }
      barrier();
      vec2 factors[kQueries];
      [[unroll]] for (int query = 0; query < kQueries; ++query) factors[query] =
          add_fold(folds[query], span_folds[query]);
      [[unroll]] for (int round = 0; round < kRounds; ++round) {
        if (round * kThreads + thread >= kDims) continue;
        float totals[kValueQueries];
        if (round >= int(kLoadsValuesEarly)) load_values((round * kThreads + thread) / 4);
        add_values(0, totals);
        [[unroll]] for (int query = 0; query < kQueries; ++query) {
          sums[round][query] = folded(sums[round][query], totals[query], factors[query]);
        }
      }
    }
  }

  [[unroll]] for (int query = 0; query < kQueries; ++query) {
    const int row_head = row_head_of(query);
    if (row_head < 0 || folds[query].y == 0) continue;
    if (!is_set(args.partials)) {
      [[unroll]] for (int round = 0; round < kRounds; ++round)
          store_result(row_head, round * kThreads + thread, sums[round][query], folds[query]);
      continue;
    }
    Floats partial = partial_at(row_head, first_span - first_spans[query / kBlockHeads]);
    if (thread < 2) partial.at[kDims + thread] = folds[query][thread];
    [[unroll]] for (int round = 0; round < kRounds; ++round) {
      if (round * kThreads + thread < kDims) partial.at[round * kThreads + thread] = sums[round][query];
    }
  }
}
