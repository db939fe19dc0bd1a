#pragma once

#include <set>
#include <string>

#include "backend/backend.h"

namespace coppice {

// Moves a packed file's tensors into one buffer as the blocks ask for them, checking each one's shape.
class WeightLoader {
 public:
  WeightLoader(Backend& backend, const PackedFile& file);

  Matrix matrix(const std::string& name, int rows, int cols, bool bias = false);
  DevicePtr<const float> vector(const std::string& name, int size);
  [[noreturn]] void reject(const std::string& name, std::string_view problem) const;

  // Hands over the memory. Throws if the file holds a tensor that nothing asked for.
  Buffer finish();

 private:
  DevicePtr<std::byte> load(const std::string& name, const PackedEntry& entry);

  Backend& backend_;
  const PackedFile& file_;
  Buffer memory_;
  size_t used_ = 0;
  std::set<std::string> unused_;
};

// The memory that a file's tensors take once loaded.
uint64_t loaded_bytes(const PackedFile& file);

}  // namespace coppice
