#pragma once

#include <set>
#include <string>

#include "backend/backend.h"

namespace coppice {

// Moves a packed file's tensors into one buffer as the blocks ask for them, checking each one's shape.
class WeightLoader {
 public:
  // Only the tensors whose names start with `prefix` are loaded.
  WeightLoader(Backend& backend, const PackedFile& file, std::string_view prefix = {});

  Matrix matrix(const std::string& name, int rows, int cols, bool bias = false);
  DevicePtr<const float> vector(const std::string& name, int size);
  DevicePtr<const float> transposed(const std::string& name, int rows, int cols);  // Of f32.
  // The three matrices whose names start with `prefix`, in one piece as they lie in the file.
  std::pair<ExpertLayout, DevicePtr<const std::byte>> expert(const std::string& prefix, int hidden, int width);
  [[noreturn]] void reject(const std::string& name, std::string_view problem) const;

  // Hands over the memory. Throws if the file holds a tensor that nothing asked for.
  Buffer finish();

 private:
  const PackedEntry& claim_matrix(const std::string& name, int rows, int cols);
  const PackedEntry& claim_floats(const std::string& name, size_t count);
  DevicePtr<std::byte> take(uint64_t bytes);
  DevicePtr<std::byte> load(const PackedEntry& entry);

  Backend& backend_;
  const PackedFile& file_;
  Buffer memory_;
  size_t used_ = 0;
  std::set<std::string> unused_;
};

// The memory that a file's tensors take once loaded.
uint64_t loaded_bytes(const PackedFile& file, std::string_view prefix = {});

}  // namespace coppice
