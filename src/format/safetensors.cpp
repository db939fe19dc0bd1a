#include "format/safetensors.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/half.h"
#include "base/json.h"

namespace coppice {
namespace {

constexpr std::string_view kLfsPointerPrefix = "version ";
constexpr size_t kMaxTensorTextBytes = 255;

// Names end up in messages and paths.
bool is_short_plain_text(std::string_view text) {
  return !text.empty() && text.size() <= kMaxTensorTextBytes &&
         std::none_of(text.begin(), text.end(), [](unsigned char c) { return c < ' ' || c == 0x7F; });
}

std::optional<std::vector<uint64_t>> read_size_list(const nlohmann::json& tensor, const char* key) {
  const auto list = tensor.find(key);
  if (list == tensor.end() || !list->is_array() || list->size() > kMaxTensorRank) return std::nullopt;
  std::vector<uint64_t> sizes;
  for (const nlohmann::json& size : *list) {
    if (!size.is_number_unsigned()) return std::nullopt;
    sizes.push_back(size.get<uint64_t>());
  }
  return sizes;
}

bool size_fits_shape(const SafetensorsTensor& tensor, FloatType type) {
  uint64_t bytes = float_type_bytes(type);
  for (const uint64_t side : tensor.shape) {
    if (__builtin_mul_overflow(bytes, side, &bytes)) return false;
  }
  return bytes == tensor.size;
}

// The offset is still relative to the end of the header.
SafetensorsTensor read_tensor_record(const std::string& name, const nlohmann::json& record, std::string_view origin) {
  if (!is_short_plain_text(name)) fail(ErrorKind::kCorrupt, "{}: a tensor's name is empty, too long or binary", origin);
  const auto type = record.find("dtype");
  const auto shape = read_size_list(record, "shape");
  const auto range = read_size_list(record, "data_offsets");
  if (type == record.end() || !type->is_string() || !is_short_plain_text(type->get_ref<const std::string&>()) ||
      !shape || !range || range->size() != 2 || range->front() > range->back()) {
    fail(ErrorKind::kCorrupt, "{}: tensor {} lacks a valid dtype, shape or data_offsets", origin, name);
  }
  SafetensorsTensor tensor{name, type->get<std::string>(), *shape, range->front(), range->back() - range->front()};
  if (const auto floats = parse_float_type(tensor.type); floats && !size_fits_shape(tensor, *floats)) {
    fail(ErrorKind::kCorrupt, "{}: tensor {} has {} bytes, which does not fit its shape", origin, name, tensor.size);
  }
  return tensor;
}

template <class Widen>
void widen_halves(std::span<const std::byte> bytes, std::span<float> out, Widen widen) {
  for (size_t index = 0; index < out.size(); ++index) {
    uint16_t bits = 0;
    std::memcpy(&bits, bytes.data() + index * sizeof bits, sizeof bits);
    out[index] = widen(bits);
  }
}

}  // namespace

std::optional<FloatType> parse_float_type(std::string_view name) {
  if (name == "BF16") return FloatType::kBF16;
  if (name == "F16") return FloatType::kF16;
  if (name == "F32") return FloatType::kF32;
  return std::nullopt;
}

void widen_floats(FloatType type, std::span<const std::byte> bytes, std::span<float> out) {
  switch (type) {
    case FloatType::kBF16:
      return widen_halves(bytes, out, [](uint16_t bits) { return bf16_to_float(bits); });
    case FloatType::kF16:
      return widen_halves(bytes, out, [](uint16_t bits) { return half_to_float(bits); });
    case FloatType::kF32:
      std::copy_n(bytes.begin(), out.size_bytes(), std::as_writable_bytes(out).begin());
  }
}

size_t safetensors_header_size(std::string_view prefix, uint64_t file_size, std::string_view origin) {
  if (prefix.size() < kSafetensorsPrefixBytes) {
    fail(ErrorKind::kCorrupt, "{} is cut short: it has only {} bytes", origin, file_size);
  }
  if (prefix.starts_with(kLfsPointerPrefix)) {
    fail(ErrorKind::kCorrupt, "{} is a Git LFS pointer, not the weights: run `git lfs pull` in its folder", origin);
  }
  uint64_t size = 0;
  std::memcpy(&size, prefix.data(), sizeof size);
  if (size == 0 || size > kMaxSafetensorsHeaderBytes) {
    fail(ErrorKind::kCorrupt, "{} is not a safetensors file: its header claims {} bytes, and the limit is {}", origin,
         size, kMaxSafetensorsHeaderBytes);
  }
  if (kSafetensorsPrefixBytes + size > file_size) {
    fail(ErrorKind::kCorrupt, "{} is cut short: it has {} bytes but its header needs {}", origin, file_size,
         kSafetensorsPrefixBytes + size);
  }
  return size;
}

std::vector<SafetensorsTensor> parse_safetensors_header(std::string_view header, uint64_t file_size,
                                                        std::string_view origin) {
  const nlohmann::json records = parse_json_table(header, origin);
  if (!records.is_object()) fail(ErrorKind::kCorrupt, "{}: the header is not a JSON object", origin);
  std::vector<SafetensorsTensor> tensors;
  for (const auto& record : records.items()) {
    if (record.key() != "__metadata__") tensors.push_back(read_tensor_record(record.key(), record.value(), origin));
  }
  std::sort(tensors.begin(), tensors.end(), [](const SafetensorsTensor& a, const SafetensorsTensor& b) {
    return std::tie(a.offset, a.size, a.name) < std::tie(b.offset, b.size, b.name);
  });
  const uint64_t data_offset = kSafetensorsPrefixBytes + header.size();
  uint64_t end = data_offset;
  for (SafetensorsTensor& tensor : tensors) {
    if (tensor.offset != end - data_offset) {
      fail(ErrorKind::kCorrupt, "{}: tensor {} overlaps another or follows a gap", origin, tensor.name);
    }
    if (end > file_size || tensor.size > file_size - end) {
      fail(ErrorKind::kCorrupt, "{} is cut short: its {} bytes end before tensor {} does", origin, file_size,
           tensor.name);
    }
    tensor.offset = end;
    end += tensor.size;
  }
  if (end != file_size) {
    fail(ErrorKind::kCorrupt, "{} has {} bytes, but its tensors end at {}", origin, file_size, end);
  }
  return tensors;
}

std::map<std::string, std::string> parse_safetensors_index(std::string_view index, std::string_view origin) {
  const nlohmann::json document = parse_json_table(index, origin);
  const auto weight_map = document.find("weight_map");
  if (weight_map == document.end() || !weight_map->is_object()) {
    fail(ErrorKind::kCorrupt, "{} has no weight_map object", origin);
  }
  std::map<std::string, std::string> shards;
  for (const auto& item : weight_map->items()) {
    const auto* shard = item.value().get_ptr<const std::string*>();
    if (!is_short_plain_text(item.key()) || shard == nullptr || !is_short_plain_text(*shard)) {
      fail(ErrorKind::kCorrupt, "{}: weight_map must map tensor names to file names", origin);
    }
    if (shard->find_first_of("/\\") != std::string::npos || !shard->ends_with(".safetensors")) {
      fail(ErrorKind::kCorrupt, "{}: the shard \"{}\" is not a .safetensors file beside the index", origin, *shard);
    }
    shards.emplace(item.key(), *shard);
  }
  return shards;
}

}  // namespace coppice
