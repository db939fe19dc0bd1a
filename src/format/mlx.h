#pragma once

#include "format/coded_values.h"
#include "format/safetensors.h"

namespace coppice {

// MLX's affine quantisation. A matrix is three tensors: its codes as one stream of bits for each row, lowest first, and
// a scale and a bias for each group.
struct MlxType {
  int bits;  // From 1 to 8.
  int group;
  FloatType floats;  // Of the scales and biases.
};

// Takes the same rows of the three tensors.
CodedValues decode_mlx_rows(const MlxType& type, std::span<const std::byte> codes, std::span<const std::byte> scales,
                            std::span<const std::byte> biases);

}  // namespace coppice
