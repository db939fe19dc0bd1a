#include "model/weights.h"

#include "base/error.h"
#include "model/model_info.h"

namespace coppice {
namespace {

constexpr uint64_t kTensorAlignment = 256;

bool is_tensor(const std::string& name) { return name != kInfoEntry && name != kTokenizerEntry && name != kStampEntry; }

}  // namespace

uint64_t loaded_bytes(const PackedFile& file) {
  uint64_t total = 0;
  for (const auto& [name, entry] : file.entries()) {
    if (is_tensor(name)) total += round_up(entry.size, kTensorAlignment);
  }
  return total;
}

WeightLoader::WeightLoader(Backend& backend, const PackedFile& file)
    : backend_(backend), file_(file), memory_(backend.allocate(loaded_bytes(file))) {
  for (const auto& [name, entry] : file.entries()) {
    if (is_tensor(name)) unused_.insert(name);
  }
}

void WeightLoader::reject(const std::string& name, std::string_view problem) const {
  fail(ErrorKind::kCorrupt, "{}: the tensor {} {}", file_.file().path().string(), name, problem);
}

DevicePtr<std::byte> WeightLoader::load(const std::string& name, const PackedEntry& entry) {
  if (unused_.erase(name) == 0) reject(name, "is used twice");
  const auto address = memory_.as<std::byte>(used_);
  backend_.load(file_.file(), entry, address);
  used_ += round_up(entry.size, kTensorAlignment);
  return address;
}

Matrix WeightLoader::matrix(const std::string& name, int rows, int cols, bool bias) {
  const PackedEntry& entry = file_.entry(name);
  if (!entry.matrix || entry.matrix->rows != rows || entry.matrix->cols != cols) {
    reject(name, fmt::format("is not a matrix of {} by {}", rows, cols));
  }
  return {*entry.matrix, load(name, entry), bias ? vector(name + ".bias", rows) : DevicePtr<const float>{}};
}

DevicePtr<const float> WeightLoader::vector(const std::string& name, int size) {
  const PackedEntry& entry = file_.entry(name);
  if (entry.matrix || entry.size != size * sizeof(float)) reject(name, fmt::format("is not a vector of {}", size));
  return {reinterpret_cast<const float*>(load(name, entry).address)};
}

Buffer WeightLoader::finish() {
  if (!unused_.empty()) reject(*unused_.begin(), "belongs to no part of the model");
  return std::move(memory_);
}

}  // namespace coppice
