#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

const int kWorkgroup = kThreads;
#include "workgroup.glsl"

// A workgroup for each row. An expert is picked if few enough others rank above it.
layout(local_size_x = kThreads) in;
layout(push_constant) uniform Arguments { RouteArgs args; };

const float kLowest = -3e38;

shared vec4 ranks[kMostExperts / 4];
shared uint picked[kMostExperts / 32];

float logit_of(int expert) { return Floats(row_at(args.logits, int(gl_WorkGroupID.x), args.experts)).at[expert]; }
float score_of(int expert, float largest) {
  return args.is_sigmoid != 0 ? sigmoid(logit_of(expert)) : exp(logit_of(expert) - largest);
}
bool is_picked(int expert) { return (picked[expert / 32] >> (expert % 32) & 1) != 0; }

float rank_of(int expert) {
  if (expert >= args.experts) return kLowest;
  float rank = logit_of(expert);
  if (is_set(args.selection_bias)) {
    rank = (args.is_sigmoid != 0 ? sigmoid(rank) : rank) + Floats(args.selection_bias).at[expert];
  }
  return rank > kLowest ? rank : kLowest;  // So that a NaN cannot leave a row short of routes.
}

void main() {
  const int thread = thread_index();
  if (thread < kMostExperts / 32) picked[thread] = 0;
  if (4 * thread < args.experts) {
    ranks[thread] =
        vec4(rank_of(4 * thread), rank_of(4 * thread + 1), rank_of(4 * thread + 2), rank_of(4 * thread + 3));
  }
  barrier();
  float largest = kLowest;
  for (int expert = thread; expert < args.experts; expert += kThreads) {
    const float own = ranks[expert / 4][expert % 4];
    int above = 0;
    for (int first = 0; first < args.experts; first += 4) {
      const vec4 others = ranks[first / 4];
      [[unroll]] for (int i = 0; i < 4; ++i) above += int(first + i < expert ? others[i] >= own : others[i] > own);
    }
    if (above < args.picks) atomicOr(picked[expert / 32], 1u << (expert % 32));
    if (above == 0) largest = logit_of(expert);
  }
  largest = workgroup_max(largest);

  float total = 0;
  for (int expert = thread; expert < args.experts; expert += kThreads) {
    if (args.renormalize == 0 || is_picked(expert)) total += score_of(expert, largest);
  }
  total = workgroup_sum(total);
  if (args.is_sigmoid != 0) total = args.renormalize != 0 ? total + 1e-6 : 1.0;
  for (int expert = thread; expert < args.experts; expert += kThreads) {
    if (!is_picked(expert)) continue;
    int place = bitCount(picked[expert / 32] & ((1u << (expert % 32)) - 1));
    for (int word = 0; word < expert / 32; ++word) place += bitCount(picked[word]);
    float weight = score_of(expert, largest) * (args.scale / total);
    if (is_set(args.expert_scales)) weight *= Floats(args.expert_scales).at[expert];
    Words route = Words(row_at(args.routes, int(gl_WorkGroupID.x) * args.picks + place, 2));
    route.at[0] = expert;
    route.at[1] = floatBitsToUint(weight);
  }
}
