#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "format/coded_values.h"
#include "format/matrix.h"
#include "format/safetensors.h"

namespace coppice {

// How a GGUF tensor's rows are stored: as floats, or in blocks of codes and scales.
struct GgufType {
  uint32_t id;
  std::string_view name;
  int block_values;
  int block_bytes;
  std::optional<FloatType> floats;
  int bits = 0;  // Of the codes that `decode` gives.
  int group = 0;
  void (*decode)(const uint8_t* block, uint8_t* codes, float* scales, float* biases) = nullptr;
  std::optional<Encoding> encoding{};  // The narrowest that holds those codes, if any does.
  // Its codes are not 4-bit ones in groups of 32, but it is so coarse that rounding to those adds little to its error.
  bool is_coarse = false;
};

// Null for a type that we cannot read.
const GgufType* find_gguf_type(uint32_t id);
// For messages. It knows more types than we can read.
std::string gguf_type_name(uint32_t id);

// `bytes` holds whole blocks of a type that is not floats.
CodedValues decode_gguf_blocks(const GgufType& type, std::span<const std::byte> bytes);

}  // namespace coppice
