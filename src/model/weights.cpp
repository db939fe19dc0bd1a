#include "model/weights.h"

#include <climits>
#include <utility>

#include "base/error.h"
#include "format/checked_reads.h"
#include "format/tiles.h"
#include "model/tensors.h"

namespace coppice {

ExpertReader::Read checked_expert_reads(const PackedFile& file) {
  std::vector<const PackedEntry*> experts;
  for (const auto& [name, entry] : file.entries()) {
    if (TensorChoice().takes(name) && is_expert_tensor(name)) experts.push_back(&entry);
  }
  const auto reader = std::make_shared<CheckOnceReader>(file.shared_file(), std::move(experts));
  return [reader](uint64_t offset, std::span<std::byte> out) { reader->read(offset, out); };
}

std::vector<float> read_vector(const PackedFile& file, const std::string& name, size_t size) {
  const PackedEntry& entry = file.entry(name);
  if (entry.matrix || entry.size != size * sizeof(float))
    fail(ErrorKind::kCorrupt, "{}: the tensor {} is not a vector of {}", file.file().path().string(), name, size);
  std::vector<float> values(size);
  read_checked(file.file(), entry, 0, std::as_writable_bytes(std::span(values)));
  return values;
}

uint64_t loaded_bytes(const PackedFile& file, const TensorChoice& choice) {
  uint64_t total = 0;
  for (const auto& [name, entry] : file.entries()) {
    if (choice.takes(name)) total += loaded_size(name, entry.size, entry.matrix.has_value());
  }
  return total;
}

WeightLoader::WeightLoader(Backend& backend, const PackedFile& file, TensorChoice choice)
    : backend_(backend),
      file_(file),
      with_experts_(choice.with_experts),
      is_one_piece_(loaded_bytes(file, choice) <= backend.device().largest_buffer) {
  for (const auto& [name, entry] : file.entries()) {
    if (choice.takes(name)) pieces_[piece_of(name)].back += loaded_size(name, entry.size, entry.matrix.has_value());
  }
  for (auto& [name, piece] : pieces_) piece.memory = backend.allocate(piece.back);
  choice.with_experts = true;  // Those that stay in the file are claimed all the same.
  for (const auto& [name, entry] : file.entries()) {
    if (choice.takes(name)) unused_.insert(name);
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

std::string WeightLoader::piece_of(const std::string& name) const {
  if (is_one_piece_) return {};
  constexpr std::string_view kLayer = "layers.";
  const size_t layer = name.find(kLayer);
  return layer == std::string::npos ? name : name.substr(0, name.find('.', layer + kLayer.size()));
}

DevicePtr<std::byte> WeightLoader::take(const std::string& name, uint64_t bytes, bool for_matrix) {
  auto& [memory, front, back] = pieces_.at(piece_of(name));
  if (!for_matrix) return memory.as<std::byte>(back -= loaded_size({}, bytes, false));
  return memory.as<std::byte>(std::exchange(front, front + round_up(bytes, kMatrixAlignment)));
}

DevicePtr<std::byte> WeightLoader::load(const PackedEntry& entry) {
  const auto address = take(entry.name, entry.size, entry.matrix.has_value());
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
  const auto address = take(name, count * sizeof(float), false).as<float>();
  backend_.write<float>(values, address);
  return signs_[bits] = address;
}

DevicePtr<const float> WeightLoader::vector(const std::string& name, int size) {
  return load(claim_floats(name, size)).as<const float>();
}

float WeightLoader::number(const std::string& name) {
  return read_vector(file_, claim_floats(name, 1).name, 1).front();
}

DevicePtr<const float> WeightLoader::transposed(const std::string& name, int rows, int cols) {
  const PackedEntry& entry = claim_floats(name, static_cast<size_t>(rows) * cols);
  const std::vector<float> stored = read_vector(file_, name, entry.size / sizeof(float));
  std::vector<float> turned(stored.size());
  for (size_t i = 0; i < stored.size(); ++i) turned[i % cols * rows + i / cols] = stored[i];
  const auto address = take(name, entry.size, false).as<float>();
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
  const auto start = take(gate.name, layout.bytes, true);
  for (const PackedEntry* part : parts) {
    backend_.load(file_.file(), *part, start + (part->offset - gate.offset));
  }
  expert.loaded = start;
  return expert;
}

Weights WeightLoader::finish() {
  if (!unused_.empty()) reject(*unused_.begin(), "belongs to no part of the model");
  Weights weights;
  for (const auto& [name, piece] : pieces_) {
    weights.buffers.push_back(piece.memory);
    weights.bytes += piece.memory.size();
  }
  return weights;
}

}  // namespace coppice
