#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "kv_pages.glsl"
#include "spans.glsl"

// A workgroup takes some heads of some rows, which share a head of keys. With partials it takes one span of them.
// Where a tree's rows see different keys, in at most two spans, each row then has a workgroup of its own.
layout(local_size_x = kThreads) in;
layout(constant_id = 2) const int kQueries = 1;
layout(constant_id = 3) const int kGroup = 1;  // Heads that share one of keys.

const int kRounds = (kDims + kThreads - 1) / kThreads;
const int kBlockHeads = kGroup < kMostQueries ? kGroup : kMostQueries;
const int kBlockRows = kQueries / kBlockHeads;
const bool kLoadsValuesEarly = kQueries <= 4;  // With more, there are too few registers.

shared vec4 queries[kQueries][kDims / 4];
shared vec4 weights[kQueries][kSpan / 16][4];  // Scores, at first. Key 4 * i + lane is at [i / 4][lane][i % 4].
shared vec2 span_folds[kQueries];
shared Address value_vectors[kSpan];
shared float value_scales[kSpan];

int kv_head;
int first_row;
int first_member;  // Of the heads that share the keys.
int rows;

// Negative if there is no such query.
int row_head_of(int query) {
  const int member = first_member + query % kBlockHeads;
  const int row = query / kBlockHeads;
  return row < rows && member < kGroup ? (first_row + row) * args.heads + kv_head * kGroup + member : -1;
}

vec4 byte_values(uint word) { return vec4(ivec4(uvec4(word) << uvec4(24, 16, 8, 0)) >> 24); }

// A quad for each key. Keys and values are loaded a barrier ahead of their use, so that all the loads overlap.
uvec4 key_words[kDims / kDimRun];
float key_scale;
uvec2 value_words[kSpan / 4];

void load_key(int slot) {
  const Address page = page_of(args.table, slot);
  const Address vector = vector_in(page, kv_head, slot);
  [[unroll]] for (int run = 0; run < kDims / kDimRun; ++run) {
    if (kInt8) {
      key_words[run].xy = WordPairs(vector).at[4 * run + quad_lane()];
    } else {
      key_words[run] = WordQuads(vector).at[4 * run + quad_lane()];
    }
  }
  key_scale = args.scale;
  if (kInt8) key_scale *= scale_in(page, args.kv_heads, kv_head, slot).at[0];
  if (quad_lane() != 0) return;
  value_vectors[thread_index() / 4] = vector_in(page, args.kv_heads + kv_head, slot);
  if (kInt8) value_scales[thread_index() / 4] = scale_in(page, args.kv_heads, args.kv_heads + kv_head, slot).at[0];
}

// A quad for each four dimensions. Each thread takes a quarter of the keys.
void load_values(int quad) {
  [[unroll]] for (int i = 0; i < kSpan / 4; ++i) {
    if (kInt8) {
      value_words[i].x = Words(value_vectors[4 * i + quad_lane()]).at[quad];
    } else {
      value_words[i] = WordPairs(value_vectors[4 * i + quad_lane()]).at[quad];
    }
  }
}

void score_key() {
  vec4 sums[kQueries];
  [[unroll]] for (int query = 0; query < kQueries; ++query) sums[query] = vec4(0);
  [[unroll]] for (int run = 0; run < kDims / kDimRun; ++run) {
    const int eighth = 4 * run + quad_lane();
    const vec4 first = kInt8 ? byte_values(key_words[run].x) : half_values(key_words[run].xy);
    const vec4 second = kInt8 ? byte_values(key_words[run].y) : half_values(key_words[run].zw);
    [[unroll]] for (int query = 0; query < kQueries; ++query) {
      sums[query] = fma(second, queries[query][2 * eighth + 1], fma(first, queries[query][2 * eighth], sums[query]));
    }
  }
  [[unroll]] for (int query = 0; query < kQueries; ++query) {
    const float score = quad_sum(sum_of(sums[query])) * key_scale;
    if (quad_lane() == 0) weights[query][thread_index() / 64][thread_index() / 4 % 4][thread_index() / 16 % 4] = score;
  }
}

// A quad for each query, which sees these of the span's positions.
void weigh_keys(int query, ivec2 sight) {
  float scores[kSpan / 4];
  vec2 fold = kEmptyFold;
  [[unroll]] for (int i = 0; i < kSpan / 4; ++i) {
    const int key = 4 * i + quad_lane();
    scores[i] = weights[query][i / 4][quad_lane()][i % 4];
    if (key >= sight.x && key < sight.y) fold.x = max(fold.x, scores[i]);
  }
  fold.x = quad_max(fold.x);
  [[unroll]] for (int i = 0; i < kSpan / 4; ++i) {
    const int key = 4 * i + quad_lane();
    const float weight = key >= sight.x && key < sight.y ? exp(scores[i] - fold.x) : 0.0;
    fold.y += weight;
    weights[query][i / 4][quad_lane()][i % 4] = kInt8 ? weight * value_scales[key] : weight;
  }
  fold.y = quad_sum(fold.y);
  if (quad_lane() == 0) span_folds[query] = fold;
}

// Each thread is left with its own dimension's sums.
void add_values(out float totals[kQueries]) {
  vec4 sums[kQueries];
  [[unroll]] for (int query = 0; query < kQueries; ++query) sums[query] = vec4(0);
  [[unroll]] for (int four = 0; four < kSpan / 16; ++four) {
    vec4 values[4];
    [[unroll]] for (int i = 0; i < 4; ++i) {
      values[i] = kInt8 ? byte_values(value_words[4 * four + i].x) : half_values(value_words[4 * four + i]);
    }
    [[unroll]] for (int query = 0; query < kQueries; ++query) {
      const vec4 own = weights[query][four][quad_lane()];
      [[unroll]] for (int i = 0; i < 4; ++i) sums[query] = fma(values[i], vec4(own[i]), sums[query]);
    }
  }
  const bool is_odd = (quad_lane() & 1) != 0;
  const bool is_high = (quad_lane() & 2) != 0;
  [[unroll]] for (int query = 0; query < kQueries; ++query) {
    const vec4 own = sums[query];
    const vec2 pair = (is_high ? own.zw : own.xy) + subgroupShuffleXor(is_high ? own.xy : own.zw, 2);
    totals[query] = (is_odd ? pair.y : pair.x) + subgroupShuffleXor(is_odd ? pair.x : pair.y, 1);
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
  const int head_parts = (kGroup + kBlockHeads - 1) / kBlockHeads;
  kv_head = int(gl_WorkGroupID.x) / head_parts;
  first_member = int(gl_WorkGroupID.x) % head_parts * kBlockHeads;
  first_row = int(gl_NumWorkGroups.y - 1 - gl_WorkGroupID.y) * kBlockRows;  // The last rows have most to do.
  rows = min(kBlockRows, args.rows - first_row);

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
      if (thread / 4 < kQueries) weigh_keys(thread / 4, is_common || own_row == row ? own_sight - start : ivec2(0));
      barrier();
      vec2 factors[kQueries];
      [[unroll]] for (int query = 0; query < kQueries; ++query) factors[query] =
          add_fold(folds[query], span_folds[query]);
      [[unroll]] for (int round = 0; round < kRounds; ++round) {
        if (round * kThreads + thread >= kDims) continue;
        float totals[kQueries];
        if (round >= int(kLoadsValuesEarly)) load_values((round * kThreads + thread) / 4);
        add_values(totals);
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
