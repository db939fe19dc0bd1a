#include "backend/reference/reference_backend.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "backend/host_kv.h"
#include "base/half.h"
#include "format/rotation.h"

namespace coppice {
namespace {

double dot(std::span<const float> a, std::span<const float> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus(), std::multiplies<double>());
}

void round_to_int8(std::span<float> block, bool by_pairs) {
  float largest = 0;
  for (size_t i = 0; i < block.size(); ++i)
    largest = std::max(largest, std::abs(block[i]) + (by_pairs ? std::abs(block[i ^ 1]) : 0));
  if (largest == 0) return;
  for (float& value : block) value = std::nearbyint(value * (127 / largest)) * (largest / 127);
}

// The row as the matrix sees it, padded to whole blocks.
std::vector<float> prepared_row(const Input& input, int row, const MatrixLayout& layout) {
  const float* start = input.values.address + static_cast<size_t>(row) * layout.cols;
  std::vector<float> values(start, start + layout.cols);
  if (input.norm) {
    const auto scale = static_cast<float>(1 / std::sqrt(dot(values, values) / layout.cols + input.epsilon));
    for (int i = 0; i < layout.cols; ++i) values[i] = values[i] * scale * input.norm.address[i];
  }
  values.resize(round_up(layout.cols, kBlockCols));
  if (layout.rotation) rotate(values, *layout.rotation);
  if (layout.encoding != Encoding::kF16) {
    for (size_t i = 0; i < values.size(); i += kBlockCols) {
      round_to_int8(std::span(values).subspan(i, kBlockCols), layout.encoding == Encoding::kQ8);
    }
  }
  return values;
}

std::vector<float> product(const Input& input, const Matrix& matrix) {
  const MatrixLayout stored{matrix.layout.rows, round_up(matrix.layout.cols, kBlockCols), matrix.layout.encoding, {}};
  std::vector<std::vector<float>> rows(input.rows);
  for (int row = 0; row < input.rows; ++row) rows[row] = prepared_row(input, row, matrix.layout);
  std::vector<float> out(rows.size() * stored.rows);
  std::vector<float> weights(stored.cols);
  for (int output = 0; output < stored.rows; ++output) {
    unpack_row(stored, matrix.tiles.address, output, weights);
    const float bias = matrix.bias ? matrix.bias.address[output] : 0;
    for (size_t row = 0; row < rows.size(); ++row) {
      out[row * stored.rows + output] = static_cast<float>(dot(weights, rows[row]) + bias);
    }
  }
  return out;
}

void turn_head(const Attention& attention, int row, float* head) {
  const int pairs = attention.rope_pairs;
  const float* turns = attention.turns.address + size_t{2} * pairs * row;
  for (int i = 0; i < pairs; ++i) {
    const float a = head[i];
    const float b = head[pairs + i];
    head[i] = a * turns[i] - b * turns[pairs + i];
    head[pairs + i] = b * turns[i] + a * turns[pairs + i];
  }
}

std::vector<int> visible_slots(const RowPlace& place) {
  std::vector<int> slots(place.shared);
  std::iota(slots.begin(), slots.end(), 0);
  for (int bit = 0; bit < 64; ++bit) {
    if (((place.branch >> bit) & 1U) != 0) slots.push_back(place.shared + bit);
  }
  return slots;
}

}  // namespace

void ReferenceBackend::project(const Input& input, std::span<const Projection> projections) {
  for (const Projection& projection : projections) {
    float* out = projection.out.address;
    for (const float value : product(input, *projection.matrix)) {
      *out = projection.accumulate ? *out + value : value;
      ++out;
    }
  }
}

void ReferenceBackend::project_gated(const Input& input, const Matrix& gate, const Matrix& up, DevicePtr<float> out) {
  std::ranges::transform(product(input, gate), product(input, up), out.address,
                         [](float g, float u) { return g / (1 + std::exp(-g)) * u; });
}

void ReferenceBackend::attend(const Attention& attention) {
  for (int row = 0; row < attention.rows; ++row) store_row(attention, row);
  for (int row = 0; row < attention.rows; ++row) {
    for (int head = 0; head < attention.heads; ++head) attend_head(attention, row, head);
  }
}

void ReferenceBackend::store_row(const Attention& attention, int row) {
  const auto [heads, dims, type] = attention.cache.shape;
  const int slot = attention.places.address[row].slot;
  uint16_t* page = page_of(attention.cache, slot);
  const auto narrow = [](float value) { return float_to_half(std::clamp(value, -kMaxHalf, kMaxHalf)); };
  for (int head = 0; head < heads; ++head) {
    const size_t at = (static_cast<size_t>(row) * heads + head) * dims;
    turn_head(attention, row, attention.keys.address + at);
    for (int dim = 0; dim < dims; ++dim) {
      page[kv_key_index(dims, head, slot, dim)] = narrow(attention.keys.address[at + dim]);
      page[kv_value_index(dims, head, slot, dim)] = narrow(attention.values.address[at + dim]);
    }
  }
}

void ReferenceBackend::attend_head(const Attention& attention, int row, int head) {
  const int dims = attention.cache.shape.head_dim;
  const int kv_head = head / (attention.heads / attention.cache.shape.heads);
  const size_t at = (static_cast<size_t>(row) * attention.heads + head) * dims;
  float* query = attention.queries.address + at;
  turn_head(attention, row, query);

  const std::vector<int> slots = visible_slots(attention.places.address[row]);
  std::vector<double> weights(slots.size());
  for (size_t i = 0; i < slots.size(); ++i) {
    const uint16_t* page = page_of(attention.cache, slots[i]);
    for (int dim = 0; dim < dims; ++dim) {
      weights[i] += double{query[dim]} * half_to_float(page[kv_key_index(dims, kv_head, slots[i], dim)]);
    }
  }
  const double largest = std::ranges::max(weights);
  for (double& weight : weights) weight = std::exp((weight - largest) * attention.scale);
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);

  for (int dim = 0; dim < dims; ++dim) {
    double sum = 0;
    for (size_t i = 0; i < slots.size(); ++i) {
      const uint16_t* page = page_of(attention.cache, slots[i]);
      sum += weights[i] * half_to_float(page[kv_value_index(dims, kv_head, slots[i], dim)]);
    }
    attention.out.address[at + dim] = static_cast<float>(sum / total);
  }
}

}  // namespace coppice
