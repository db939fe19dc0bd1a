#pragma once

#include "backend/cuda/kernel.cuh"

// One step of a DeltaNet, which prompts, trees and commits all take.
namespace coppice::cuda {

// A head's state is [value dim][kKeyDims]. Its columns evolve apart, and each stays in the registers of a few lanes.
// Neighbouring lanes have the same part of different columns, so that one read of shared memory serves them all.
constexpr int kKeyDims = 128;
constexpr int kColumnLanes = 8;
constexpr int kWarpColumns = kWarp / kColumnLanes;
constexpr int kLaneQuads = kKeyDims / kColumnLanes / 4;
constexpr int kDeltaColumns = kWarp;  // A thread block's.
constexpr int kChainThreads = kDeltaColumns * kColumnLanes;
constexpr int kMostWalkers = 3;   // Of a tree.
constexpr int kPromptNodes = 32;  // Staged at a time.
constexpr int kTreeNodes = 64;

struct Recurrence {
  const RowPlace* places;
  const float* mixed;
  const float* alphas;
  const float* betas;
  const float* decay;
  const float* alpha_bias;
  const float4* state;
  float4* next_state;
  float* out;
  uint64_t path;  // For a commit: the nodes to step through.
  int rows;
  int first_node;
  int key_heads;
  int value_heads;
  int key_dim;
  int value_dim;
  int64_t tiled;

  __host__ __device__ int channels() const { return 2 * key_heads * key_dim + value_heads * value_dim; }
};

// What a step needs of a node, for one thread block.
struct StagedNode {
  float4 query[kKeyDims / 4];
  float4 key[kKeyDims / 4];
  float values[kDeltaColumns];
  float decay;
  float beta;
  float overlap;  // Of the query and the key.
};

struct Column {
  float4 quads[kLaneQuads];
};

__device__ inline int own_part() { return lane_index() / kWarpColumns; }
__device__ inline int column_of(int thread) { return thread / kWarp * kWarpColumns + thread % kWarpColumns; }

__device__ inline Column lane_part(const float4* vector) {
  Column part;
  COPPICE_UNROLL
  for (int i = 0; i < kLaneQuads; ++i) part.quads[i] = vector[i * kColumnLanes + own_part()];
  return part;
}

__device__ inline float dot(const Column& a, const Column& b) {
  float4 sums{};
  COPPICE_UNROLL
  for (int i = 0; i < kLaneQuads; ++i) {
    const float4 x = a.quads[i];
    const float4 y = b.quads[i];
    sums = {fmaf(x.x, y.x, sums.x), fmaf(x.y, y.y, sums.y), fmaf(x.z, y.z, sums.z), fmaf(x.w, y.w, sums.w)};
  }
  float sum = (sums.x + sums.y) + (sums.z + sums.w);
  COPPICE_UNROLL
  for (int step = kWarpColumns; step < kWarp; step *= 2) sum += __shfl_xor_sync(kAllLanes, sum, step);
  return sum;
}

// How much of the node's key a step adds to a column of the state.
__device__ inline float update_of(const Column& state, const Column& key, const StagedNode& node, int column) {
  return node.beta * fmaf(-node.decay, dot(key, state), node.values[column]);
}

// A node's result comes from the state before its step, so a leaf needs no step.
__device__ inline float reading_of(const Column& state, const Column& query, const StagedNode& node, float update) {
  return fmaf(update, node.overlap, node.decay * dot(query, state));
}

__device__ inline void step(Column& state, const Column& key, float decay, float update) {
  COPPICE_UNROLL
  for (int i = 0; i < kLaneQuads; ++i) {
    const float4 k = key.quads[i];
    const float4 s = state.quads[i];
    state.quads[i] = {fmaf(k.x, update, s.x * decay), fmaf(k.y, update, s.y * decay), fmaf(k.z, update, s.z * decay),
                      fmaf(k.w, update, s.w * decay)};
  }
}

}  // namespace coppice::cuda
