#pragma once

#include "backend/cuda/convolution.cuh"
#include "backend/cuda/delta_state.cuh"

// Brings a DeltaNet's nodes into shared memory.
namespace coppice::cuda {

// What a lane has of a node: four values of the query, four of the key, and one for its column.
constexpr int kLaneValues = 9;

// Negative beyond the head's end.
struct LaneChannels {
  int of[kLaneValues];

  __device__ explicit LaneChannels(const Recurrence& r) {
    const int head = blockIdx.x;
    const int key_head = r.tiled ? head % r.key_heads : head / (r.value_heads / r.key_heads);
    const int key_width = r.key_heads * r.key_dim;
    COPPICE_UNROLL
    for (int j = 0; j < 8; ++j) {
      const int dim = j % 4 * kWarp + lane_index();
      of[j] = dim < r.key_dim ? j / 4 * key_width + key_head * r.key_dim + dim : -1;
    }
    const int column = blockIdx.y * kDeltaColumns + lane_index();
    of[kLaneValues - 1] = column < r.value_dim ? 2 * key_width + head * r.value_dim + column : -1;
  }

  __device__ void load(const float* row, float (&values)[kLaneValues]) const {
    COPPICE_UNROLL
    for (int j = 0; j < kLaneValues; ++j) values[j] = of[j] >= 0 ? row[of[j]] : 0;
  }
};

// Called by a warp.
__device__ inline void stage_values(const float (&values)[kLaneValues], StagedNode& node) {
  const auto product = [&](int one, int other) {
    float sum = 0;
    COPPICE_UNROLL
    for (int j = 0; j < 4; ++j) sum = fmaf(values[one + j], values[other + j], sum);
    return lane_sum(sum);
  };
  const float scales[] = {rsqrtf(product(0, 0) + 1e-6F), rsqrtf(product(4, 4) + 1e-6F)};
  const float overlap = product(0, 4) * scales[0] * scales[1];
  COPPICE_UNROLL
  for (int j = 0; j < 8; ++j) {
    reinterpret_cast<float*>(j < 4 ? node.query : node.key)[j % 4 * kWarp + lane_index()] = values[j] * scales[j / 4];
  }
  if (lane_index() == 0) node.overlap = overlap;
  node.values[lane_index()] = values[kLaneValues - 1];
}

// The nodes from `first`, or else those of the path.
__device__ inline size_t node_at(const Recurrence& r, int first, int index) {
  return r.path != 0 ? nth_bit(r.path, index) : first + index;
}

__device__ inline void stage_rates(const Recurrence& r, int first, int count, StagedNode* staged_nodes) {
  const int index = blockDim.x - 1 - threadIdx.x;
  if (index >= count) return;
  const size_t at = node_at(r, first, index) * r.value_heads + blockIdx.x;
  const float alpha = r.alphas[at] + r.alpha_bias[blockIdx.x];
  const float rate = r.decay[blockIdx.x];
  staged_nodes[index].beta = sigmoid(r.betas[at]);
  staged_nodes[index].decay = expf(rate * (alpha > 30 ? alpha : log1pf(expf(alpha))));
}

// Each warp has a few nodes on their way at once.
template <int AtOnce>
__device__ __forceinline__ void stage_nodes(const Recurrence& r, int first, int count, StagedNode* staged_nodes) {
  const int warps = blockDim.x / kWarp;
  const LaneChannels channels(r);
  stage_rates(r, first, count, staged_nodes);
#pragma unroll 1
  for (int base = warp_index(); base < count; base += AtOnce * warps) {
    float values[AtOnce][kLaneValues];
    COPPICE_UNROLL
    for (int i = 0; i < AtOnce; ++i) {
      if (base + i * warps >= count) break;
      channels.load(r.mixed + node_at(r, first, base + i * warps) * r.channels(), values[i]);
    }
    COPPICE_UNROLL
    for (int i = 0; i < AtOnce; ++i) {
      if (base + i * warps >= count) break;
      stage_values(values[i], staged_nodes[base + i * warps]);
    }
  }
}

// Stages a whole tree from the inputs of its convolution, with the same arithmetic as that has. Of the thread blocks
// that share a channel, the first stores its results.
class ConvolvedStaging {
 public:
  // Reads only the weights.
  __device__ ConvolvedStaging(const Recurrence& r, const Convolving& c) : channels_(r) {
    if (warp_index() >= r.rows) return;
    COPPICE_UNROLL
    for (int tap = 0; tap < kUsualTaps; ++tap) channels_.load(c.weights + tap * c.channels, weights_[tap]);
    if (warp_index() > 0) return;
    COPPICE_UNROLL
    for (const int channel : channels_.of) {
      for (int age = 0; age < kUsualTaps - 1; ++age) prefetch(c.history + age * c.channels + max(channel, 0));
    }
  }

  __device__ void run(const Recurrence& r, const Convolving& c, const uint64_t* ancestors,
                      StagedNode* staged_nodes) const {
    const int head = blockIdx.x;
    const bool stores_keys =
        blockIdx.y == 0 && (r.tiled ? head < r.key_heads : head % (r.value_heads / r.key_heads) == 0);
    stage_rates(r, 0, r.rows, staged_nodes);
#pragma unroll 1
    for (int row = warp_index(); row < r.rows; row += blockDim.x / kWarp) {
      float inputs[kUsualTaps][kLaneValues];
      uint64_t above = ancestors[row];
      COPPICE_UNROLL
      for (int age = 0, node = row; age < kUsualTaps; ++age) {
        const float* source =
            node >= 0 ? c.projected + node * c.channels : c.history + (kUsualTaps - 1 + node) * c.channels;
        channels_.load(source, inputs[age]);
        node = above != 0 ? highest_bit(above) : node - 1;
        if (above != 0) above ^= uint64_t{1} << node;
      }
      float values[kLaneValues];
      COPPICE_UNROLL
      for (int j = 0; j < kLaneValues; ++j) {
        float sum = 0;
        COPPICE_UNROLL
        for (int age = 0; age < kUsualTaps; ++age) sum = fmaf(inputs[age][j], weights_[kUsualTaps - 1 - age][j], sum);
        values[j] = sum * sigmoid(sum);
        if (channels_.of[j] < 0 || (j < kLaneValues - 1 && !stores_keys)) continue;
        c.inputs[row * c.channels + channels_.of[j]] = inputs[0][j];
        c.out[row * c.channels + channels_.of[j]] = values[j];
      }
      stage_values(values, staged_nodes[row]);
    }
  }

 private:
  LaneChannels channels_;
  float weights_[kUsualTaps][kLaneValues] = {};
};

}  // namespace coppice::cuda
