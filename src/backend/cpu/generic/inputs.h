#pragma once

#include "backend/cpu/generic/vectors.h"

// Operations on one row. What a product reads is normalised, rotated and rounded in one sweep.
// NOLINTBEGIN(modernize-avoid-c-arrays, misc-definitions-in-headers)
namespace coppice {
namespace {

constexpr int kBlockVectors = kBlockCols / kLanes;

inline float norm_scale(const InputRow& row) {
  return row.norm == nullptr ? 1 : rms_scale(row.values, row.cols, row.epsilon);
}

inline void sum_row(const RowSum& sum, int row) {
  const float* values = sum.input.values.address + static_cast<size_t>(row) * sum.width;
  const float* norm = sum.input.norm.address;
  float* out = sum.out.address + static_cast<size_t>(row) * (sum.width + sum.out_gap);
  Floats scale = splat(sum.scale * (norm == nullptr ? 1 : rms_scale(values, sum.width, sum.input.epsilon)));
  if (sum.shares.address != nullptr) scale *= sigmoid(splat(sum.shares.address[row]));
  const float out_scale = sum.out_scale.address == nullptr ? 1 : *sum.out_scale.address;
  for (int i = 0; i < sum.width; i += kLanes) {
    Floats value = load_first(values + i, sum.width - i) * scale;
    if (norm != nullptr) value *= load_first(norm + i, sum.width - i);
    if (sum.accumulate) value += load_first(out + i, sum.width - i);
    store_first(out + i, value * out_scale, sum.width - i);
  }
}

// Of each run of 32 values, and not yet scaled.
template <int Distance = 1, int Vectors>
COPPICE_INLINE void hadamard(Floats (&block)[Vectors]) {
  COPPICE_UNROLL
  for (int i = 0; i < Vectors; ++i) {
    if constexpr (Distance < kLanes) {
      const Floats signs = (lane_numbers(AllLanes{}) & Distance) != 0 ? splat(-1) : splat(1);
      block[i] = multiply_add(block[i], signs, swap_lanes<Distance>(block[i], AllLanes{}));
    } else if ((i & (Distance / kLanes)) == 0) {
      const Floats other = block[i | (Distance / kLanes)];
      block[i | (Distance / kLanes)] = block[i] - other;
      block[i] += other;
    }
  }
  if constexpr (2 * Distance < kGroupCols) hadamard<2 * Distance>(block);
}

COPPICE_INLINE void load_block(const InputRow& row, int start, float scale, Floats (&block)[kBlockVectors]) {
  COPPICE_UNROLL
  for (int i = 0; i < kBlockVectors; ++i) {
    const int at = start + i * kLanes;
    block[i] = load_first(row.values + at, row.cols - at);
    if (row.norm != nullptr) block[i] = block[i] * scale * load_first(row.norm + at, row.cols - at);
    if (row.input_signs != nullptr) block[i] *= load_first(row.input_signs + at, row.cols - at);
    if (row.signs != nullptr) block[i] *= load<Floats>(row.signs + at - start);
  }
  if (row.signs != nullptr) hadamard(block);
}

inline void float_row(const InputRow& row, float* out) {
  const float scale = norm_scale(row);
  for (int start = 0; start < row.cols; start += kBlockCols) {
    Floats block[kBlockVectors];
    load_block(row, start, scale, block);
    std::memcpy(out + start, block, sizeof block);
  }
}

COPPICE_INLINE void quantize_block(const InputRow& row, int start, float scale, InputBlock* out) {
  Floats block[kBlockVectors];
  load_block(row, start, scale, block);
  Floats magnitudes = splat(1e-30F);
  COPPICE_UNROLL
  for (const Floats values : block) {
    const auto sizes = Floats(Ints(values) & 0x7FFFFFFF);
    magnitudes = larger(magnitudes, row.by_pairs ? sizes + swap_lanes<1>(sizes, AllLanes{}) : sizes);
  }
  const float largest = lane_max(magnitudes)[0];

  Ints quarters[4] = {};
  COPPICE_UNROLL
  for (int i = 0; i < kBlockVectors; i += 4) {
    Ints codes[4];
    COPPICE_UNROLL
    for (int j = 0; j < 4; ++j) {
      // Only the low byte counts, so that even a NaN gives sums that cannot overflow.
      codes[j] = Ints(block[i + j] * (127 / largest) + kRounder) << 24 >> 24;
      quarters[(i + j) * 4 / kBlockVectors] += codes[j];
    }
    store_bytes(&out->codes[static_cast<ptrdiff_t>(i) * kLanes], codes);
  }
  const int32_t totals[2] = {lane_sum(quarters[0] + quarters[1])[0], lane_sum(quarters[2] + quarters[3])[0]};
  out->scale = largest / 127;
  out->sum = out->scale * static_cast<float>(totals[0] + totals[1]);
  for (ptrdiff_t half = 0; half < 2; ++half) {
    out->negated_sums[half] = static_cast<int16_t>(-totals[half]);
    if (row.group >= kGroupCols) {
      out->centring[half] = -row.centre * totals[half];
      continue;
    }
    const int32_t first = lane_sum(quarters[2 * half])[0];
    out->centring[2 * half] = -row.centre * first;
    out->centring[2 * half + 1] = -row.centre * (totals[half] - first);
  }
  if (row.group != kGroupCols) return;
  const auto raised = [&](int half) { return static_cast<uint32_t>(32768 - row.centre * totals[half]); };
  out->centring[kPairedCentring] = static_cast<int32_t>(raised(0) << 16 | raised(1));
}

inline void quantize_row(const InputRow& row, InputBlock* out, int index, int rows) {
  const float scale = norm_scale(row);
  for (int start = 0; start < row.cols; start += kBlockCols, out += rows) {
    quantize_block(row, start, scale, out + index);
  }
}

}  // namespace
}  // namespace coppice
// NOLINTEND(modernize-avoid-c-arrays, misc-definitions-in-headers)
