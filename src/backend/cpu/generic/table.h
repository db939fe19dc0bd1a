#pragma once

#include "backend/cpu/generic/attention.h"
#include "backend/cpu/generic/inputs.h"
#include "backend/cpu/generic/maps.h"
#include "backend/cpu/generic/products.h"
#include "backend/cpu/generic/recurrences.h"

namespace coppice {
namespace {

// Arm's sets have products of their own, and the portable one has no fused multiply-add.
constexpr bool kExactExperts = kLanes >= 8;

constexpr Kernels kernel_table(const char* name) {
  return {name,    kExactExperts, kInt8Tiles, quantize_row, float_row, multiply,
          sum_row, map_row,       store_kv,   attend,       convolve,  delta_head};
}

}  // namespace
}  // namespace coppice
