#pragma once

#include <cstddef>
#include <cstdint>

namespace coppice {

using TokenId = int32_t;

template <class T>
constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
constexpr T round_up(T value, T multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace coppice
