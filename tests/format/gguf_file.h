#pragma once

#include <string>
#include <vector>

#include "format/gguf.h"

namespace coppice {

// Builds GGUF files, sound or not. The Python tests read those that llama.cpp writes.
struct GgufFile {
  template <class T>
  static std::string raw(T value) {
    return {reinterpret_cast<const char*>(&value), sizeof value};
  }
  static std::string text(std::string_view value) { return raw<uint64_t>(value.size()) + std::string(value); }

  GgufFile& key(std::string_view name, uint32_t type, const std::string& value) {
    keys += text(name) + raw(type) + value;
    ++key_count;
    return *this;
  }

  GgufFile& list(std::string_view name, uint32_t type, uint64_t count, const std::string& items) {
    return key(name, 9, raw(type) + raw(count) + items);
  }

  GgufFile& tensor(std::string_view name, const std::vector<uint64_t>& sides, uint32_t type, uint64_t offset) {
    tensors += text(name) + raw<uint32_t>(sides.size());
    for (const uint64_t side : sides) tensors += raw(side);
    tensors += raw(type) + raw(offset);
    ++tensor_count;
    return *this;
  }

  std::string bytes() const {
    std::string file = "GGUF" + raw(version) + raw(tensor_count) + raw(key_count) + keys + tensors;
    file.resize((file.size() + 31) / 32 * 32 + data_bytes);
    return file;
  }

  uint32_t version = 3;
  uint64_t key_count = 0;
  uint64_t tensor_count = 0;
  size_t data_bytes = 256;
  std::string keys;
  std::string tensors;
};

inline GgufHeader parse_gguf(std::string_view file) {
  return {[&](uint64_t begin, uint64_t end) { return std::string(file.substr(begin, end - begin)); }, file.size(),
          "file"};
}

}  // namespace coppice
