#include "format/rotation.h"

#include "format/tiles.h"

namespace coppice {
namespace {

template <int Stride>
void butterflies(float* group) {
  for (int base = 0; base < kGroupCols; base += 2 * Stride) {
    for (int i = base; i < base + Stride; ++i) {
      const float a = group[i];
      const float b = group[i + Stride];
      group[i] = a + b;
      group[i + Stride] = a - b;
    }
  }
}

void hadamard(std::span<float> values) {
  for (size_t start = 0; start < values.size(); start += kGroupCols) {
    float* group = &values[start];
    butterflies<1>(group);
    butterflies<2>(group);
    butterflies<4>(group);
    butterflies<8>(group);
    butterflies<16>(group);
  }
}

void flip_and_scale(std::span<float> values, uint64_t signs) {
  const auto factors = rotation_factors(signs);
  for (size_t start = 0; start < values.size(); start += kBlockCols) {
    for (int i = 0; i < kBlockCols; ++i) values[start + i] *= factors[i];
  }
}

}  // namespace

std::array<float, kBlockCols> rotation_factors(uint64_t signs) {
  std::array<float, kBlockCols> factors{};
  for (int i = 0; i < kBlockCols; ++i) factors[i] = ((signs >> i) & 1U) != 0 ? -kHadamardScale : kHadamardScale;
  return factors;
}

void rotate(std::span<float> values, uint64_t signs) {
  flip_and_scale(values, signs);
  hadamard(values);
}

void unrotate(std::span<float> values, uint64_t signs) {
  hadamard(values);
  flip_and_scale(values, signs);
}

}  // namespace coppice
