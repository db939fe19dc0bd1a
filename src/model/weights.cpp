#include "model/weights.h"

#include <climits>
#include <utility>

#include "base/error.h"
#include "format/checked_reads.h"
#include "format/tiles.h"
#include "model/model_info.h"
#include "model/tensors.h"

namespace coppice {
namespace {

constexpr uint64_t kTensorAlignment = 256;

bool is_tensor_under(const std::string& name, std::string_view prefix) {
  if (name == kInfoEntry || name == kTokenizerEntry || name == kStampEntry || name == kLayerEmbeddingEntry)
    return false;
  return name.starts_with(prefix) && name.starts_with(kDrafterPrefix) == prefix.starts_with(kDrafterPrefix);
}

bool is_expert_tensor(const std::string& name) { return name.find(".ffn.experts.") != std::string::npos; }

// Each sign becomes a float.
uint64_t loaded_size(const PackedEntry& entry) {
  const bool is_signs = entry.name.ends_with(kInputSignsSuffix) || entry.name.ends_with(kOutputSignsSuffix);
  return is_signs ? entry.size * CHAR_BIT * sizeof(float) : entry.size;
}

}  // namespace

ExpertReader::Read checked_expert_reads(const PackedFile& file) {
  std::vector<const PackedEntry*> experts;
  for (const auto& [name, entry] : file.entries()) {
    if (is_tensor_under(name, {}) && is_expert_tensor(name)) experts.push_back(&entry);
  }
  const auto reader = std::make_shared<CheckOnceReader>(file.shared_file(), std::move(experts));
  return [reader](uint64_t offset, std::span<std::byte> out) { reader->read(offset, out); };
}

uint64_t largest_expert_bytes(const PackedFile& file, const ModelSpec& spec) {
  uint64_t largest = 0;
  for (size_t layer = 0; layer < spec.layers.size(); ++layer) {
    if (spec.layers[layer].routed.experts == 0) continue;
    largest = std::max(largest, loaded_bytes(file, fmt::format("layers.{}.ffn.experts.0.", layer)));
  }
  return largest;
}

uint64_t loaded_bytes(const PackedFile& file, std::string_view prefix, bool with_experts) {
  uint64_t total = 0;
  for (const auto& [name, entry] : file.entries()) {
    if (!is_tensor_under(name, prefix)) continue;
    if (!with_experts && is_expert_tensor(name)) continue;
    total += round_up(loaded_size(entry), entry.matrix || is_expert_tensor(name) ? kMatrixAlignment : kTensorAlignment);
  }
  return total;
}

WeightLoader::WeightLoader(Backend& backend, const PackedFile& file, std::string_view prefix, bool with_experts)
    : backend_(backend),
      file_(file),
      memory_(backend.allocate(loaded_bytes(file, prefix, with_experts))),
      with_experts_(with_experts),
      back_(memory_.size()) {
  for (const auto& [name, entry] : file.entries()) {
    if (is_tensor_under(name, prefix)) unused_.insert(name);
  }
}

void WeightLoader::reject(const std::string& name, std::string_view problem) const {
  fail(ErrorKind::kCorrupt, "{}: the tensor {} {}", file_.file().path().string(), name, problem);
}

const PackedEntry& WeightLoader::claim_matrix(const std::string& name, int rows, int cols) {
  const PackedEntry& entry = file_.entry(name);
  if (!entry.matrix || entry.matrix->rows != rows || entry.matrix->cols != cols) {
    reject(name, fmt::format("is not a matrix of {} by {}", rows, cols));
  }
  if (unused_.erase(name) == 0) reject(name, "is used twice");
  return entry;
}

const PackedEntry& WeightLoader::claim_floats(const std::string& name, size_t count) {
  const PackedEntry& entry = file_.entry(name);
  if (entry.matrix || entry.size != count * sizeof(float)) reject(name, fmt::format("is not a vector of {}", count));
  if (unused_.erase(name) == 0) reject(name, "is used twice");
  return entry;
}

DevicePtr<std::byte> WeightLoader::take(uint64_t bytes, bool for_matrix) {
  if (!for_matrix) return memory_.as<std::byte>(back_ -= round_up(bytes, kTensorAlignment));
  return memory_.as<std::byte>(std::exchange(front_, front_ + round_up(bytes, kMatrixAlignment)));
}

DevicePtr<std::byte> WeightLoader::load(const PackedEntry& entry) {
  const auto address = take(entry.size, entry.matrix.has_value());
  backend_.load(file_.file(), entry, address);
  return address;
}

Matrix WeightLoader::matrix(const std::string& name, int rows, int cols, bool bias) {
  const PackedEntry& entry = claim_matrix(name, rows, cols);
  Matrix matrix{*entry.matrix, load(entry), bias ? vector(name + ".bias", rows) : DevicePtr<const float>{}};
  matrix.input_signs = signs(name + kInputSignsSuffix, cols);
  matrix.output_signs = signs(name + kOutputSignsSuffix, rows);
  if (matrix.output_signs && matrix.layout.encoding == Encoding::kF16) reject(name, "is f16, but has output signs");
  return matrix;
}

DevicePtr<const float> WeightLoader::signs(const std::string& name, int count) {
  if (unused_.erase(name) == 0) return {};
  const PackedEntry& entry = file_.entry(name);
  if (entry.matrix || count % kGroupCols != 0 || entry.size * CHAR_BIT != static_cast<uint64_t>(count)) {
    reject(name, fmt::format("is not {} signs in groups of {}", count, kGroupCols));
  }
  const std::string bits = file_.read(name);
  if (const auto same = signs_.find(bits); same != signs_.end()) return same->second;
  std::vector<float> values(count);
  for (int i = 0; i < count; ++i) values[i] = (bits[i / CHAR_BIT] >> i % CHAR_BIT & 1) != 0 ? -1 : 1;
  const auto address = take(loaded_size(entry), false).as<float>();
  backend_.write<float>(values, address);
  return signs_[bits] = address;
}

DevicePtr<const float> WeightLoader::vector(const std::string& name, int size) {
  return load(claim_floats(name, size)).as<const float>();
}

DevicePtr<const float> WeightLoader::transposed(const std::string& name, int rows, int cols) {
  std::vector<float> stored(static_cast<size_t>(rows) * cols);
  const PackedEntry& entry = claim_floats(name, stored.size());
  read_checked(file_.file(), entry, 0, std::as_writable_bytes(std::span(stored)));
  std::vector<float> turned(stored.size());
  for (size_t i = 0; i < stored.size(); ++i) turned[i % cols * rows + i / cols] = stored[i];
  const auto address = take(entry.size, false).as<float>();
  backend_.write<float>(turned, address);
  return address;
}

WeightLoader::Expert WeightLoader::expert(const std::string& prefix, int hidden, int width, bool bias) {
  const PackedEntry& gate = claim_matrix(prefix + "gate", hidden, width);
  const PackedEntry& up = claim_matrix(prefix + "up", hidden, width);
  const PackedEntry& down = claim_matrix(prefix + "down", width, hidden);
  const uint64_t step = round_up(gate.size, kMatrixAlignment);
  if (gate.matrix != up.matrix || up.offset != gate.offset + step || down.offset != up.offset + step) {
    reject(gate.name, "is not followed by its up and down matrices, or is not stored as its up matrix is");
  }
  ExpertLayout layout{*gate.matrix, *down.matrix, step, 2 * step};
  std::vector<const PackedEntry*> parts = {&gate, &up, &down};
  const auto end_of_parts = [&] { return parts.back()->offset + parts.back()->size; };
  const auto add_bias = [&](const char* name, int size) {
    const PackedEntry& entry = claim_floats(prefix + name, size);
    if (entry.offset != round_up(end_of_parts(), kPlainAlignment)) reject(entry.name, "lies apart from its expert");
    parts.push_back(&entry);
    return entry.offset - gate.offset;
  };
  if (bias) {
    layout.gate_bias_offset = add_bias("gate.bias", hidden);
    layout.up_bias_offset = add_bias("up.bias", hidden);
    layout.down_bias_offset = add_bias("down.bias", width);
  }
  layout.bytes = round_up(end_of_parts() - gate.offset, kMatrixAlignment);
  Expert expert{layout, gate.offset, std::min<uint64_t>(layout.bytes, file_.size() - gate.offset), {}};
  if (!with_experts_) return expert;
  const auto start = take(layout.bytes, true);
  for (const PackedEntry* part : parts) {
    backend_.load(file_.file(), *part, start + (part->offset - gate.offset));
  }
  expert.loaded = start;
  return expert;
}

Buffer WeightLoader::finish() {
  if (!unused_.empty()) reject(*unused_.begin(), "belongs to no part of the model");
  return std::move(memory_);
}

}  // namespace coppice
