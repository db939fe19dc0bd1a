// What both kernels of attention share. A workgroup takes some heads of some rows, which share a head of keys. A score
// is the sum of four chains, one for each thread of a quad, through that thread's eight of every kDimRun dimensions.
#include "kv_pages.glsl"
#include "spans.glsl"

layout(local_size_x = kThreads) in;
layout(constant_id = 2) const int kQueries = 1;
layout(constant_id = 3) const int kGroup = 1;         // Heads that share one of keys.
layout(constant_id = 4) const int kValueQueries = 1;  // Whose values are added up at a time.

const int kRounds = (kDims + kThreads - 1) / kThreads;
const int kBlockHeads = kGroup < kMostQueries ? kGroup : kMostQueries;
const int kBlockRows = kQueries / kBlockHeads;

shared vec4 weights[kQueries][kSpan / 16][4];  // Scores, at first. Key 4 * i + lane is at [i / 4][lane][i % 4].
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

void find_queries() {
  const int head_parts = (kGroup + kBlockHeads - 1) / kBlockHeads;
  kv_head = int(gl_WorkGroupID.x) / head_parts;
  first_member = int(gl_WorkGroupID.x) % head_parts * kBlockHeads;
  first_row = int(gl_NumWorkGroups.y - 1 - gl_WorkGroupID.y) * kBlockRows;  // The last rows have most to do.
  rows = min(kBlockRows, args.rows - first_row);
}

// A thread's eight dimensions of a run.
uvec4 load_key_run(Address vector, int run) {
  if (kInt8) return WordPairs(vector).at[4 * run + quad_lane()].xyxy;
  return WordQuads(vector).at[4 * run + quad_lane()];
}

float with_run(float sum, uvec4 key, vec4 first_query, vec4 second_query) {
  const vec4 first = kInt8 ? byte_values(key.x) : half_values(key.xy);
  const vec4 second = kInt8 ? byte_values(key.y) : half_values(key.zw);
  [[unroll]] for (int i = 0; i < 4; ++i) sum = fma(first[i], first_query[i], sum);
  [[unroll]] for (int i = 0; i < 4; ++i) sum = fma(second[i], second_query[i], sum);
  return sum;
}

float key_scale_of(Address page, int slot) {
  return kInt8 ? args.scale * scale_in(page, args.kv_heads, kv_head, slot).at[0] : args.scale;
}

// A quad for each key.
void find_value(Address page, int slot) {
  if (quad_lane() != 0) return;
  value_vectors[thread_index() / 4] = vector_in(page, args.kv_heads + kv_head, slot);
  if (kInt8) value_scales[thread_index() / 4] = scale_in(page, args.kv_heads, args.kv_heads + kv_head, slot).at[0];
}

uvec2 value_words[kSpan / 4];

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

// A quad for each query, which sees these of the span's positions. Returns the span's fold.
vec2 weigh_keys(int query, ivec2 sight) {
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
  return vec2(fold.x, quad_sum(fold.y));
}

// Each thread is left with its own dimension's sums.
void add_values(int first_query, out float totals[kValueQueries]) {
  vec4 sums[kValueQueries];
  [[unroll]] for (int query = 0; query < kValueQueries; ++query) sums[query] = vec4(0);
  [[unroll]] for (int four = 0; four < kSpan / 16; ++four) {
    vec4 values[4];
    [[unroll]] for (int i = 0; i < 4; ++i) {
      values[i] = kInt8 ? byte_values(value_words[4 * four + i].x) : half_values(value_words[4 * four + i]);
    }
    [[unroll]] for (int query = 0; query < kValueQueries; ++query) {
      const vec4 own = weights[first_query + query][four][quad_lane()];
      [[unroll]] for (int i = 0; i < 4; ++i) sums[query] = fma(values[i], vec4(own[i]), sums[query]);
    }
  }
  const bool is_odd = (quad_lane() & 1) != 0;
  const bool is_high = (quad_lane() & 2) != 0;
  [[unroll]] for (int query = 0; query < kValueQueries; ++query) {
    const vec4 own = sums[query];
    const vec2 pair = (is_high ? own.zw : own.xy) + subgroupShuffleXor(is_high ? own.xy : own.zw, 2);
    totals[query] = (is_odd ? pair.y : pair.x) + subgroupShuffleXor(is_odd ? pair.x : pair.y, 1);
  }
}
