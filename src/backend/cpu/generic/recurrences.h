#pragma once

#include "backend/cpu/generic/vectors.h"
#include "backend/host_kv.h"

// Short convolutions and the gated delta rule. A node goes through the same arithmetic in a tree, a prompt or a commit.
// NOLINTBEGIN(modernize-avoid-c-arrays, misc-definitions-in-headers)
namespace coppice {
namespace {

constexpr int kMostTaps = 16;

inline void find_tap_inputs(const Convolution& call, int row, const float* (&inputs)[kMostTaps]) {
  const size_t channels = call.channels;
  const uint64_t branch = call.rows.places.address[row].branch;
  for (int tap = call.taps - 1, node = call.rows.first_node + row; tap >= 0; --tap) {
    inputs[tap] =
        node >= 0 ? call.inputs.address + node * channels : call.history.address + (call.taps - 1 + node) * channels;
    const uint64_t earlier = node > 0 ? branch & ~(~uint64_t{0} << (node & 63)) : 0;
    node = earlier != 0 ? 63 - __builtin_clzll(earlier) : node - 1;
  }
}

inline void convolve(const Convolution& call, int first_channel, int end_channel) {
  const size_t channels = call.channels;
  for (int row = 0; row < call.rows.count; ++row) {
    const float* inputs[kMostTaps];
    find_tap_inputs(call, row, inputs);
    const float* projected = call.projected.address + row * channels * (call.gated ? 3 : 1);
    float* own = call.inputs.address + (call.rows.first_node + row) * channels;
    for (int c = first_channel; c < end_channel; c += kLanes) {
      const int left = end_channel - c;
      const Floats input = load_first(projected + c, left);
      store_first(own + c, call.gated ? input * load_first(projected + 2 * channels + c, left) : input, left);
      Floats sum = call.bias.address != nullptr ? load_first(call.bias.address + c, left) : Floats{};
      for (int tap = 0; tap < call.taps; ++tap) {
        const Floats weights = load_first(call.weights.address + tap * channels + c, left);
        sum = multiply_add(load_first(inputs[tap] + c, left), weights, sum);
      }
      sum *= call.gated ? load_first(projected + channels + c, left) : sigmoid(sum);
      store_first(call.out.address + row * channels + c, sum, left);
    }
  }
}

constexpr int kStripVectors = kStripCols / kLanes;

struct DeltaFactors {
  float query;  // What the raw query and key are multiplied by.
  float key;
  float overlap;  // The raw query times the raw key.
  float beta;
  float decay;
};
static_assert(sizeof(DeltaFactors) == kDeltaStepFloats * sizeof(float));

struct DeltaVectors {
  const float* query;
  const float* key;
  const float* value;
};

inline DeltaVectors delta_vectors(const DeltaNet& call, int head, int node) {
  const DeltaNetShape& shape = call.shape;
  const size_t key_head = shape.tiled ? head % shape.key_heads : head / (shape.value_heads / shape.key_heads);
  const size_t keys = static_cast<size_t>(shape.key_heads) * shape.key_dim;
  const size_t value_dim = shape.value_dim;
  const float* row = call.mixed.address + node * (2 * keys + shape.value_heads * value_dim);
  return {row + key_head * shape.key_dim, row + keys + key_head * shape.key_dim, row + 2 * keys + head * value_dim};
}

inline DeltaFactors delta_factors(const DeltaNet& call, int head, int node) {
  const auto [query, key, value] = delta_vectors(call, head, node);
  const int dims = call.shape.key_dim;
  const size_t at = static_cast<size_t>(node) * call.shape.value_heads + head;
  const float alpha = call.alphas.address[at] + call.alpha_bias.address[head];
  const float softplus = alpha > 20 ? alpha : __builtin_log1pf(__builtin_expf(alpha));
  return {1 / __builtin_sqrtf((dot(query, query, dims) + 1e-6F) * static_cast<float>(dims)),
          1 / __builtin_sqrtf(dot(key, key, dims) + 1e-6F), dot(query, key, dims),
          sigmoid(splat(call.betas.address[at]))[0], exponential(splat(call.decay.address[head] * softplus))[0]};
}

// Reading the old state with both the key and the query gives the result without the new state, which a leaf of a
// tree never needs. `to` and `out` may be null.
COPPICE_INLINE void step_strip(const DeltaVectors& in, const DeltaFactors& factors, int key_dim, int cols,
                               const float* from, float* to, float* out) {
  Floats by_key[kStripVectors] = {};
  Floats by_query[kStripVectors] = {};
  for (ptrdiff_t i = 0; i < key_dim; ++i) {
    __builtin_prefetch(from + (i + 24) * kStripCols);
    __builtin_prefetch(from + (i + 24) * kStripCols + kStripCols / 2);
    COPPICE_UNROLL
    for (ptrdiff_t v = 0; v < kStripVectors; ++v) {
      const auto state = load<Floats>(from + i * kStripCols + v * kLanes);
      by_key[v] = multiply_add(state, splat(in.key[i]), by_key[v]);
      by_query[v] = multiply_add(state, splat(in.query[i]), by_query[v]);
    }
  }
  Floats updates[kStripVectors];
  COPPICE_UNROLL
  for (int v = 0; v < kStripVectors; ++v) {
    const ptrdiff_t col = ptrdiff_t{v} * kLanes;
    const int left = cols - v * kLanes;
    const Floats miss = load_first(in.value + col, left) - by_key[v] * (factors.decay * factors.key);
    updates[v] = miss * (factors.beta * factors.key);
    const Floats result = (by_query[v] * factors.decay + updates[v] * factors.overlap) * factors.query;
    if (out != nullptr) store_first(out + col, result, left);
  }
  if (to == nullptr) return;
  for (ptrdiff_t i = 0; i < key_dim; ++i) {
    COPPICE_UNROLL
    for (ptrdiff_t v = 0; v < kStripVectors; ++v) {
      const Floats decayed = load<Floats>(from + i * kStripCols + v * kLanes) * factors.decay;
      store(to + i * kStripCols + v * kLanes, multiply_add(updates[v], splat(in.key[i]), decayed));
    }
  }
}

inline void gate_delta_result(const DeltaNet& call, size_t at) {
  const int dims = call.shape.value_dim;
  float* out = call.out.address + at;
  const float scale = rms_scale(out, dims, call.epsilon);
  for (int i = 0; i < dims; i += kLanes) {
    const Floats gate = activate(Activation::kSilu, load_first(call.gates.address + at + i, dims - i));
    const Floats normalized = load_first(out + i, dims - i) * scale * load_first(call.norm.address + i, dims - i);
    store_first(out + i, normalized * gate, dims - i);
  }
}

// A state's columns evolve apart from each other, so each strip goes through all the steps while it is in L1.
inline void delta_head(const DeltaNet& call, int head, const DeltaStep* steps, int count, float* factor_memory,
                       float* spares) {
  const int key_dim = call.shape.key_dim;
  const int value_dim = call.shape.value_dim;
  const size_t strip_size = size_t{kStripCols} * key_dim;
  auto* factors = reinterpret_cast<DeltaFactors*>(factor_memory);
  for (int i = 0; i < count; ++i) factors[i] = delta_factors(call, head, steps[i].node);
  const auto result_at = [&](int row) {
    return (static_cast<size_t>(row) * call.shape.value_heads + head) * value_dim;
  };

  for (int col = 0; col < value_dim; col += kStripCols) {
    const size_t at = head * delta_head_size(key_dim, value_dim) + col / kStripCols * strip_size;
    const auto copy = [&](int index) {
      if (index == DeltaStep::kNextState) return reinterpret_cast<float*>(call.next_state.address) + at;
      return index < DeltaStep::kFirstSpare ? nullptr : spares + (index - DeltaStep::kFirstSpare) * strip_size;
    };
    for (int i = 0; i < count; ++i) {
      const DeltaStep& step = steps[i];
      DeltaVectors in = delta_vectors(call, head, step.node);
      in.value += col;
      const float* committed = reinterpret_cast<const float*>(call.state.address) + at;
      step_strip(in, factors[i], key_dim, value_dim - col, step.from == DeltaStep::kState ? committed : copy(step.from),
                 copy(step.to), step.row < 0 ? nullptr : call.out.address + result_at(step.row) + col);
    }
  }
  for (int i = 0; i < count; ++i) {
    if (steps[i].row >= 0) gate_delta_result(call, result_at(steps[i].row));
  }
}

}  // namespace
}  // namespace coppice
// NOLINTEND(modernize-avoid-c-arrays, misc-definitions-in-headers)
