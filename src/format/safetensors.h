#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace coppice {

constexpr size_t kSafetensorsPrefixBytes = 8;
// Real headers take about 130 bytes a tensor. Parsing needs some 20 times the text's size in memory.
constexpr size_t kMaxSafetensorsHeaderBytes = size_t{16} << 20;
constexpr size_t kMaxTensorRank = 8;

enum class FloatType { kBF16, kF16, kF32 };

// From safetensors' name for it; nothing for any other type.
std::optional<FloatType> parse_float_type(std::string_view name);
constexpr size_t float_type_bytes(FloatType type) { return type == FloatType::kF32 ? 4 : 2; }
// `bytes` holds out.size() values, and need not be aligned.
void widen_floats(FloatType type, std::span<const std::byte> bytes, std::span<float> out);

struct SafetensorsTensor {
  std::string name;
  std::string type;  // As the file spells it. The size of a FloatType tensor is known to fit its shape.
  std::vector<uint64_t> shape;
  uint64_t offset = 0;  // From the start of the file.
  uint64_t size = 0;
};

// The size of the JSON header that follows `prefix`, which is the file's first kSafetensorsPrefixBytes (or all of a
// shorter file). Throws kCorrupt for a Git LFS pointer, a cut file or an absurd size.
size_t safetensors_header_size(std::string_view prefix, uint64_t file_size, std::string_view origin);

// The tensors in file order. They are checked to fill the rest of the file exactly.
std::vector<SafetensorsTensor> parse_safetensors_header(std::string_view header, uint64_t file_size,
                                                        std::string_view origin);

// Maps each tensor of a model.safetensors.index.json to its shard, a plain name of a file beside the index.
std::map<std::string, std::string> parse_safetensors_index(std::string_view index, std::string_view origin);

}  // namespace coppice
