#include "format/gguf.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/types.h"
#include "format/gguf_types.h"

namespace coppice {
namespace {

enum GgufValueType : uint32_t { kU8, kI8, kU16, kI16, kU32, kI32, kFloat, kBool, kText, kList, kU64, kI64, kDouble };
// The least that a value of each type takes.
constexpr std::array<uint64_t, 13> kGgufValueBytes = {1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8};

constexpr uint64_t kFirstGgufReadBytes = 64 << 10;
constexpr uint64_t kLargestGgufReadBytes = 4 << 20;
constexpr uint64_t kMaxGgufNameBytes = 255;
constexpr uint32_t kMaxGgufRank = 4;
constexpr uint64_t kMaxGgufSettingItems = 1024;

template <class T>
T gguf_number_at(const std::string& bytes, uint64_t& offset) {
  T value;
  std::memcpy(&value, &bytes[offset], sizeof value);
  offset += sizeof value;
  return value;
}

}  // namespace

class GgufHeader::Parser {
 public:
  Parser(GgufHeader& header, const Reader& read, uint64_t file_size)
      : header_(header), bytes_(header.bytes_), origin_(header.origin_), read_(read), file_size_(file_size) {}

  void parse() {
    read_signature();
    const uint64_t tensors = count(kMaxGgufTensors, "tensors");
    const uint64_t keys = count(kMaxGgufKeys, "keys");
    for (uint64_t index = 0; index < keys; ++index) read_field();
    std::set<std::string> names;
    for (uint64_t index = 0; index < tensors; ++index) {
      const GgufTensor& tensor = header_.tensors_.emplace_back(read_tensor());
      if (!names.insert(tensor.name).second) fail(ErrorKind::kCorrupt, "{} has two of tensor {}", origin_, tensor.name);
    }
    place_tensors();
  }

 private:
  void need(uint64_t size) {
    if (size > file_size_ - at_) {
      fail(ErrorKind::kCorrupt, "{} is cut short or damaged: its {} bytes end inside its header", origin_, file_size_);
    }
    if (size > kMaxGgufHeaderBytes - at_) {
      fail(ErrorKind::kCorrupt, "{} has a header of more than {} MiB", origin_, kMaxGgufHeaderBytes >> 20);
    }
    if (at_ + size <= bytes_.size()) return;
    const uint64_t step = std::clamp<uint64_t>(4 * bytes_.size(), kFirstGgufReadBytes, kLargestGgufReadBytes);
    bytes_ += read_(bytes_.size(), std::min(file_size_, std::max(at_ + size, bytes_.size() + step)));
  }

  // The view lasts until the next read.
  std::string_view take(uint64_t size) {
    need(size);
    at_ += size;
    return std::string_view(bytes_).substr(at_ - size, size);
  }

  template <class T>
  T number() {
    need(sizeof(T));
    return gguf_number_at<T>(bytes_, at_);
  }

  uint64_t count(uint64_t limit, std::string_view what) {
    const auto value = number<uint64_t>();
    if (value > limit) fail(ErrorKind::kCorrupt, "{} claims {} {}, and the limit is {}", origin_, value, what, limit);
    return value;
  }

  // Names end up in messages.
  std::string name() {
    const std::string_view text = take(count(kMaxGgufNameBytes, "bytes in a name"));
    if (text.empty() || std::ranges::any_of(text, [](unsigned char c) { return c < ' ' || c >= 0x7F; })) {
      fail(ErrorKind::kCorrupt, "{}: the name of a key or a tensor is empty or not ASCII", origin_);
    }
    return std::string(text);
  }

  void read_signature() {
    const std::string_view magic = take(4);
    if (magic == "vers") {
      fail(ErrorKind::kCorrupt, "{} is a Git LFS pointer, not the weights: run `git lfs pull` in its folder", origin_);
    }
    if (magic != "GGUF") fail(ErrorKind::kCorrupt, "{} is not a GGUF file", origin_);
    const auto version = number<uint32_t>();
    if (version == 2 || version == 3) return;
    if (version == 3U << 24) fail(ErrorKind::kUnsupported, "{} is big-endian, which is not supported", origin_);
    fail(ErrorKind::kUnsupported, "{} is GGUF version {}, and only 2 and 3 can be read", origin_, version);
  }

  void read_field() {
    const std::string key = name();
    Field field{number<uint32_t>(), std::nullopt, 0};
    if (field.type == kList) {
      field.type = number<uint32_t>();
      field.list = count(kMaxGgufListItems, "items in " + key);
    }
    if (field.type == kList) fail(ErrorKind::kUnsupported, "{}: {} is a list of lists", origin_, key);
    if (field.type > kDouble) fail(ErrorKind::kCorrupt, "{}: {} has the unknown type {}", origin_, key, field.type);
    field.offset = at_;
    if (field.type == kText) {
      for (uint64_t item = 0; item < field.list.value_or(1); ++item) take(number<uint64_t>());
    } else {
      take(field.list.value_or(1) * kGgufValueBytes[field.type]);
    }
    if (!header_.fields_.emplace(key, field).second) fail(ErrorKind::kCorrupt, "{} has two of {}", origin_, key);
  }

  GgufTensor read_tensor() {
    GgufTensor tensor;
    tensor.name = name();
    const auto rank = number<uint32_t>();
    if (rank == 0 || rank > kMaxGgufRank) reject(tensor, fmt::format("claims {} dimensions", rank));
    uint64_t values = 1;
    for (uint32_t axis = 0; axis < rank; ++axis) {
      tensor.shape.insert(tensor.shape.begin(), number<uint64_t>());
      if (__builtin_mul_overflow(values, tensor.shape.front(), &values) || values == 0 || values >> 56 != 0) {
        reject(tensor, "has an impossible shape");
      }
    }
    tensor.type = number<uint32_t>();
    tensor.offset = number<uint64_t>();
    if (const GgufType* type = find_gguf_type(tensor.type)) {
      if (tensor.shape.back() % type->block_values != 0) {
        reject(tensor, fmt::format("has rows of {}, which are not whole {} blocks", tensor.shape.back(), type->name));
      }
      tensor.size = values / type->block_values * type->block_bytes;
    }
    return tensor;
  }

  uint64_t alignment() const {
    const auto found = header_.fields_.find("general.alignment");
    if (found == header_.fields_.end()) return 32;
    Field field = found->second;
    const uint32_t value = field.type == kU32 && !field.list ? gguf_number_at<uint32_t>(bytes_, field.offset) : 0;
    if (!std::has_single_bit(value)) fail(ErrorKind::kCorrupt, "{}: general.alignment is not a power of two", origin_);
    return value;
  }

  void place_tensors() {
    const uint64_t unit = alignment();
    const uint64_t start = round_up(at_, unit);
    const uint64_t room = file_size_ - std::min(start, file_size_);
    std::ranges::stable_sort(header_.tensors_, {}, &GgufTensor::offset);
    uint64_t end = 0;
    for (GgufTensor& tensor : header_.tensors_) {
      if (tensor.offset >= room || tensor.size > room - tensor.offset) {
        fail(ErrorKind::kCorrupt, "{} is cut short or damaged: its {} bytes end before tensor {} does", origin_,
             file_size_, tensor.name);
      }
      if (tensor.offset < end || tensor.offset % unit != 0) reject(tensor, "overlaps another or is not aligned");
      end = tensor.offset + tensor.size;
      tensor.offset += start;
    }
  }

  [[noreturn]] void reject(const GgufTensor& tensor, std::string_view fault) const {
    fail(ErrorKind::kCorrupt, "{}: tensor {} {}", origin_, tensor.name, fault);
  }

  GgufHeader& header_;
  std::string& bytes_;
  const std::string& origin_;
  const Reader& read_;
  uint64_t file_size_;
  uint64_t at_ = 0;
};

GgufHeader::GgufHeader(const Reader& read, uint64_t file_size, std::string origin) : origin_(std::move(origin)) {
  Parser(*this, read, file_size).parse();
}

std::string_view GgufHeader::text_at(uint64_t& offset) const {
  const auto size = gguf_number_at<uint64_t>(bytes_, offset);
  offset += size;
  return std::string_view(bytes_).substr(offset - size, size);
}

Json GgufHeader::item_at(uint32_t type, uint64_t& offset) const {
  switch (type) {
    case kU8:
      return gguf_number_at<uint8_t>(bytes_, offset);
    case kI8:
      return gguf_number_at<int8_t>(bytes_, offset);
    case kU16:
      return gguf_number_at<uint16_t>(bytes_, offset);
    case kI16:
      return gguf_number_at<int16_t>(bytes_, offset);
    case kU32:
      return gguf_number_at<uint32_t>(bytes_, offset);
    case kI32:
      return gguf_number_at<int32_t>(bytes_, offset);
    case kU64:
      return gguf_number_at<uint64_t>(bytes_, offset);
    case kI64:
      return gguf_number_at<int64_t>(bytes_, offset);
    case kBool:
      return gguf_number_at<uint8_t>(bytes_, offset) != 0;
    case kText:
      return text_at(offset);
    default:
      const double value =
          type == kFloat ? gguf_number_at<float>(bytes_, offset) : gguf_number_at<double>(bytes_, offset);
      if (!std::isfinite(value)) fail(ErrorKind::kCorrupt, "{}: a number in the header is not finite", origin_);
      return value;
  }
}

Json GgufHeader::settings(std::string_view prefix) const {
  Json object = Json::object();
  for (auto [key, field] : fields_) {
    if (!key.starts_with(prefix) || field.list > kMaxGgufSettingItems) continue;
    Json& value = object[key.substr(prefix.size())];
    value = field.list ? Json::array() : item_at(field.type, field.offset);
    while (field.list && value.size() < *field.list) value.push_back(item_at(field.type, field.offset));
  }
  return object;
}

const GgufHeader::Field* GgufHeader::find_list(std::string_view key, bool of_texts) const {
  const auto found = fields_.find(key);
  if (found == fields_.end()) return nullptr;
  const Field& field = found->second;
  if (!field.list || field.type == kBool || (field.type == kText) != of_texts) {
    fail(ErrorKind::kCorrupt, "{}: {} must be a list of {}", origin_, key, of_texts ? "strings" : "numbers");
  }
  return &field;
}

std::vector<std::string_view> GgufHeader::texts(std::string_view key) const {
  const Field* field = find_list(key, true);
  if (field == nullptr) return {};
  std::vector<std::string_view> items(field->list.value_or(0));
  uint64_t offset = field->offset;
  for (std::string_view& item : items) item = text_at(offset);
  return items;
}

std::vector<double> GgufHeader::numbers(std::string_view key) const {
  const Field* field = find_list(key, false);
  if (field == nullptr) return {};
  std::vector<double> items(field->list.value_or(0));
  uint64_t offset = field->offset;
  for (double& item : items) item = item_at(field->type, offset).get<double>();
  return items;
}

}  // namespace coppice
