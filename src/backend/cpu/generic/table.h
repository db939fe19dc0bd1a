#pragma once

#include "backend/cpu/generic/attention.h"
#include "backend/cpu/generic/inputs.h"
#include "backend/cpu/generic/products.h"

namespace coppice {
namespace {

constexpr Kernels kernel_table(const char* name) { return {name, quantize_row, float_row, multiply, store_kv, attend}; }

}  // namespace
}  // namespace coppice
