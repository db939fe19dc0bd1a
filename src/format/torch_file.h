#pragma once

#include <functional>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "format/safetensors.h"

namespace coppice {

constexpr size_t kMaxPickleBytes = size_t{4} << 20;
constexpr size_t kMaxZipDirectoryBytes = size_t{4} << 20;

// What torch.save wrote of a dictionary with a "config" and a "state_dict".
struct TorchFile {
  Json config;                             // Its numbers and flags.
  std::vector<SafetensorsTensor> tensors;  // Of floats, in the order of the dictionary.
};

using ReadRange = std::function<std::string(uint64_t begin, uint64_t end)>;

// Reads all but the tensors' values. The pickle is only parsed: nothing that it names is looked up or called.
TorchFile read_torch_file(const ReadRange& read, uint64_t size, std::string_view origin);

}  // namespace coppice
