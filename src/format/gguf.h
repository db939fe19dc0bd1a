#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace coppice {

constexpr uint64_t kMaxGgufHeaderBytes = uint64_t{64} << 20;  // A vocabulary of 262,144 takes 16 MB.
constexpr uint64_t kMaxGgufKeys = 4096;
constexpr uint64_t kMaxGgufTensors = 1 << 16;
constexpr uint64_t kMaxGgufListItems = 1 << 22;

struct GgufTensor {
  std::string name;
  uint32_t type = 0;            // For find_gguf_type.
  std::vector<uint64_t> shape;  // Outermost first, which is the reverse of the file's order.
  uint64_t offset = 0;          // From the start of the file.
  uint64_t size = 0;            // 0 if we cannot read the type.
};

// The metadata and the table of tensors at the start of a GGUF file, of version 2 or 3.
class GgufHeader {
 public:
  // Gives the file's bytes from `begin` up to `end`. It is asked for a few large ranges, in order.
  using Reader = std::function<std::string(uint64_t begin, uint64_t end)>;

  // Checks every count and length, and that the tensors are distinct, aligned, apart and inside the file.
  GgufHeader(const Reader& read, uint64_t file_size, std::string origin);

  const std::string& origin() const { return origin_; }
  const std::vector<GgufTensor>& tensors() const { return tensors_; }  // In file order.

  bool has(std::string_view key) const { return fields_.contains(key); }
  // The keys that start with `prefix`, without it, as an object. Lists too long to be settings are left out.
  Json settings(std::string_view prefix) const;
  // A list, which is empty if the key is missing. The views last as long as the header.
  std::vector<std::string_view> texts(std::string_view key) const;
  std::vector<double> numbers(std::string_view key) const;

 private:
  struct Field {
    uint32_t type;                 // Of the value, or of a list's items.
    std::optional<uint64_t> list;  // Its length.
    uint64_t offset;
  };
  class Parser;

  Json item_at(uint32_t type, uint64_t& offset) const;
  std::string_view text_at(uint64_t& offset) const;
  const Field* find_list(std::string_view key, bool of_texts) const;

  std::string origin_;
  std::string bytes_;
  std::map<std::string, Field, std::less<>> fields_;
  std::vector<GgufTensor> tensors_;
};

}  // namespace coppice
