#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace coppice {

// Weights that another tool has quantised, taken apart: value = scale * code + bias, with a scale and a bias for each
// `group` codes in a row. Every GGUF and MLX type that we read has this form.
struct CodedValues {
  CodedValues(size_t count, int group_size)
      : group(group_size), codes(count), scales(count / group_size), biases(count / group_size) {}

  std::vector<float> floats() const {
    std::vector<float> values(codes.size());
    for (size_t index = 0; index < scales.size(); ++index) {
      for (size_t at = index * group; at < (index + 1) * group; ++at) {
        values[at] = scales[index] * static_cast<float>(codes[at]) + biases[index];
      }
    }
    return values;
  }

  int group;
  std::vector<uint8_t> codes;
  std::vector<float> scales;
  std::vector<float> biases;
};

}  // namespace coppice
