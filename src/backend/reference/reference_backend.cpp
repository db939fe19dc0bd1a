#include "backend/reference/reference_backend.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <vector>

#include "backend/reference/formulas.h"
#include "format/rotation.h"
#include "format/tiles.h"

namespace coppice {
namespace {

using reference::dot;
using reference::normalized;
using reference::sigmoid;

void round_to_int8(std::span<float> block, bool by_pairs) {
  float largest = 0;
  for (size_t i = 0; i < block.size(); ++i)
    largest = std::max(largest, std::abs(block[i]) + (by_pairs ? std::abs(block[i ^ 1]) : 0));
  if (largest == 0) return;
  for (float& value : block) value = std::nearbyint(value * (127 / largest)) * (largest / 127);
}

std::vector<float> input_row(const Input& input, size_t row, size_t cols) {
  const std::span values(input.values.address + row * cols, cols);
  return input.norm ? normalized(values, input.norm.address, input.epsilon) : std::vector(values.begin(), values.end());
}

// The row as the matrix sees it, padded to whole blocks.
std::vector<float> prepared_row(const Input& input, int row, const Matrix& matrix) {
  const MatrixLayout& layout = matrix.layout;
  std::vector<float> values = input_row(input, row, layout.cols);
  for (int col = 0; matrix.input_signs && col < layout.cols; ++col) values[col] *= matrix.input_signs.address[col];
  values.resize(round_up(layout.cols, kBlockCols));
  if (layout.rotation) rotate(values, *layout.rotation);
  if (layout.encoding != Encoding::kF16) {
    for (size_t i = 0; i < values.size(); i += kBlockCols) {
      round_to_int8(std::span(values).subspan(i, kBlockCols), code_traits(layout.encoding).fills_bytes());
    }
  }
  return values;
}

void rotate_outputs(std::span<double> sums, const float* signs) {
  const std::vector<double> bare(sums.begin(), sums.end());
  for (size_t output = 0; output < sums.size(); ++output) {
    const size_t first = output - output % kGroupCols;
    double sum = 0;
    for (size_t i = 0; i < kGroupCols; ++i)
      sum += std::popcount(output & i) % 2 == 0 ? bare[first + i] : -bare[first + i];
    sums[output] = sum * signs[output] / std::sqrt(kGroupCols);
  }
}

std::vector<float> product(const Input& input, const Matrix& matrix) {
  const MatrixLayout stored{matrix.layout.rows, round_up(matrix.layout.cols, kBlockCols), matrix.layout.encoding, {}};
  std::vector<std::vector<float>> rows(input.rows);
  for (int row = 0; row < input.rows; ++row) rows[row] = prepared_row(input, row, matrix);
  std::vector<std::vector<double>> sums(rows.size(), std::vector<double>(stored.rows));
  std::vector<float> weights(stored.cols);
  for (int output = 0; output < stored.rows; ++output) {
    unpack_row(stored, matrix.tiles.address, output, weights);
    for (size_t row = 0; row < rows.size(); ++row) sums[row][output] = dot(weights, rows[row]);
  }
  std::vector<float> out;
  for (std::vector<double>& row : sums) {
    if (matrix.output_signs) rotate_outputs(row, matrix.output_signs.address);
    for (int output = 0; output < stored.rows; ++output) {
      out.push_back(static_cast<float>(row[output] + (matrix.bias ? matrix.bias.address[output] : 0)));
    }
  }
  return out;
}

double activate(Activation activation, double x) {
  if (activation == Activation::kSilu) return x * sigmoid(x);
  return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
}

double gated_value(Activation activation, double gate, double up) {
  if (activation != Activation::kClampedSwiglu) return activate(activation, gate) * up;
  gate = std::min<double>(gate, kSwigluLimit);
  return gate * sigmoid(kSwigluGain * gate) * (std::clamp<double>(up, -kSwigluLimit, kSwigluLimit) + 1);
}

Matrix expert_matrix(const MatrixLayout& layout, DevicePtr<const std::byte> start, size_t offset, size_t bias_offset) {
  return {layout, start + offset,
          bias_offset == 0 ? DevicePtr<const float>{} : (start + bias_offset).as<const float>()};
}

}  // namespace

DeviceInfo reference_device() {
  DeviceInfo device = host_device(1);
  device.id = device.kind = "reference";
  device.name = "1 thread";
  device.scratch_bytes = [](const DeviceInfo& /*device*/, const Workload& /*workload*/) { return uint64_t{0}; };
  device.make_backend = [](const DeviceInfo& self) { return std::make_unique<ReferenceBackend>(self); };
  return device;
}

void ReferenceBackend::sum_rows(const RowSum& sum) {
  float* out = sum.out.address;
  for (int row = 0; row < sum.input.rows; ++row) {
    const double scale = sum.scale * (sum.shares ? sigmoid(sum.shares.address[row]) : 1);
    for (const float value : input_row(sum.input, row, sum.width)) {
      *out = static_cast<float>(((sum.accumulate ? *out : 0) + value * scale) *
                                (sum.out_scale ? *sum.out_scale.address : 1));
      ++out;
    }
    out += sum.out_gap;
  }
}

void ReferenceBackend::map_rows(const RowMap& map) {
  const size_t width = map.width;
  for (size_t first = 0; first < map.rows * width; first += width) {
    std::vector<float> row(map.values.address + first, map.values.address + first + width);
    if (map.epsilon > 0) {
      const auto mean = static_cast<float>(std::accumulate(row.begin(), row.end(), 0.0) / map.width);
      for (float& value : row) value -= mean;
      row = reference::normalized(row, nullptr, map.epsilon);
    }
    for (size_t col = 0; col < width; ++col) {
      const double scaled =
          map.scales ? double{row[col]} * map.scales.address[col] + map.shifts.address[col] : row[col];
      const double value = reference::curved(map.curve, std::clamp<double>(scaled, map.low, map.high));
      map.out.address[first + col] = static_cast<float>(value * (map.factors ? map.factors.address[first + col] : 1));
    }
  }
}

void ReferenceBackend::project(const Input& input, std::span<const Projection> projections) {
  for (const Projection& projection : projections) {
    float* out = projection.out.address;
    for (float value : product(input, *projection.matrix)) {
      value *= projection.scale;
      if (projection.cap != 0) value = projection.cap * std::tanh(value / projection.cap);
      *out = projection.accumulate ? *out + value : value;
      ++out;
    }
  }
}

void ReferenceBackend::project_gated(const Input& input, const Matrix& gate, const Matrix& up, Activation activation,
                                     DevicePtr<float> out) {
  std::ranges::transform(product(input, gate), product(input, up), out.address,
                         [&](float g, float u) { return static_cast<float>(gated_value(activation, g, u)); });
}

void ReferenceBackend::apply_experts(const ExpertPass& pass, std::span<const ExpertWeights> experts) {
  const ExpertLayout& layout = pass.layout;
  const size_t width = layout.in.cols;
  std::vector<float> hidden(layout.in.rows);
  for (const auto& [expert, start] : experts) {
    const Matrix gate = expert_matrix(layout.in, start, 0, layout.gate_bias_offset);
    const Matrix up = expert_matrix(layout.in, start, layout.up_offset, layout.up_bias_offset);
    const Matrix down = expert_matrix(layout.down, start, layout.down_offset, layout.down_bias_offset);
    for (int pair = 0; pair < pass.input.rows * pass.active; ++pair) {
      const Route route = pass.routes.address[pair];
      if (route.expert != expert) continue;
      const size_t row = pair / pass.active;
      project_gated({pass.input.values + row * width, 1, pass.input.norm, pass.input.epsilon}, gate, up,
                    pass.activation, {hidden.data()});
      const size_t out_row = row + (pass.apart ? pair % pass.active * pass.input.rows : 0);
      project({{hidden.data()}, 1}, std::array{Projection{&down, pass.out + out_row * width, true, route.weight}});
    }
  }
}

}  // namespace coppice
