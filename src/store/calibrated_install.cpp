#include "store/calibrated_install.h"

#include <array>

#include "base/error.h"
#include "calibration/calibration.h"
#include "calibration/linear_algebra.h"
#include "calibration/samples.h"
#include "model/tensors.h"
#include "store/fit.h"

namespace coppice {
namespace {

auto samples_for(const ModelInfo& info, std::string_view tokenizer_tables, std::string_view text) {
  const Tokenizer tokenizer = Tokenizer::deserialize(tokenizer_tables, info.source);
  return calibration_samples(text, info, tokenizer.with_start_token(required_start_token(info)));
}

// Rounds a tensor anew, without calibration.
void write_plainly(const PackedFile& wide, size_t index, PackedWriter& writer) {
  const PackedEntry& entry = writer.header().entries[index];
  std::string bytes = wide.read(entry.name);
  if (const auto& from = wide.entry(entry.name).matrix; from && entry.matrix && from != entry.matrix) {
    const size_t cols = from->cols;
    std::vector<float> values(cols * from->rows);
    for (int row = 0; row < from->rows; ++row) {
      unpack_row(*from, reinterpret_cast<const std::byte*>(bytes.data()), row,
                 std::span(values).subspan(row * cols, cols));
    }
    bytes.assign(entry.size, 0);
    pack_rows(*entry.matrix, values, std::as_writable_bytes(std::span(bytes)));
  }
  writer.write_entry(index, bytes);
}

}  // namespace

void check_calibration(const ModelOutline& wide, std::string_view text, const Staging& staging, uint64_t memory) {
  if (wide.info.is_drafter)
    fail(ErrorKind::kUnsupported, "{} is a drafter, which cannot be calibrated", wide.info.source);
  if (wide.info.embedder)
    fail(ErrorKind::kUnsupported, "{} writes no text, so it cannot be calibrated", wide.info.source);
  if (wide.info.spec.has_linked_layers()) {
    fail(ErrorKind::kUnsupported, "{} has per-layer embeddings or shared KV, so it cannot be calibrated",
         wide.info.source);
  }
  if (wide.info.has_signs) {
    fail(ErrorKind::kUnsupported, "{} is already quantised and rotated, so it cannot be calibrated", wide.info.source);
  }
  require_linear_algebra();
  samples_for(wide.info, wide.tokenizer, text);
  const ModelSize size = model_size(wide.info.spec, Encoding::kQ4);
  require_memory_for(
      staging.paths().name,
      memory_needed(StoredModel{wide.info, entries_for(wide.info.spec, Encoding::kQ4), wide.tokenizer.size()}), memory);
  staging.require_space(size.total() + model_size(wide.info.spec, wide.tensors).total());
}

void install_calibrated(const std::filesystem::path& wide, std::string_view text, const Staging& staging,
                        const ProgressCallback& on_progress) {
  const PackedFile file(wide);
  ModelInfo info = read_model_info(file);
  const std::string tokenizer = file.read(kTokenizerEntry);
  const auto samples = samples_for(info, tokenizer, text);
  info.quant = Encoding::kQ4;
  if (!info.import_note.empty()) info.import_note = "its source was already quantised; a BF16 source loses less";
  for (const auto& sample : samples) info.calibration_tokens += static_cast<int>(sample.size());

  const std::array<std::pair<const char*, std::string>, 3> tables = {
      {{kInfoEntry, serialize_model_info(info)}, {kTokenizerEntry, tokenizer}, {kStampEntry, file.read(kStampEntry)}}};
  std::vector<EntryPlan> entries = entries_for(info.spec, info.quant);
  const size_t first_of_drafter = entries.size();
  for (const TensorSpec& tensor : info.drafter ? tensors_of(*info.drafter) : std::vector<TensorSpec>()) {
    entries.push_back(entry_for(tensor, info.quant));
  }
  size_t next_table = entries.size();
  for (const auto& [name, bytes] : tables) entries.push_back({name, bytes.size(), std::nullopt});
  PackedWriter writer(staging.file(), lay_out_entries(entries));
  const uint64_t size = writer.header().file_bytes;
  staging.clear();
  staging.require_space(size);

  Meter meter(staging.paths().name, [&](StoreProgress progress) {
    progress.calibrating = true;
    return !on_progress || on_progress(progress);
  });
  meter.start(size, 0);
  write_calibrated_tensors(file, info.spec, samples, writer, [&](double share) {
    meter.reach(static_cast<uint64_t>(share * static_cast<double>(size)));
  });
  for (size_t index = first_of_drafter; index < next_table; ++index) write_plainly(file, index, writer);
  for (const auto& [name, bytes] : tables) writer.write_entry(next_table++, bytes);
  writer.finish();
  staging.publish();
  meter.finish();
}

}  // namespace coppice
