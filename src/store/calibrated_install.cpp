#include "store/calibrated_install.h"

#include <array>

#include "calibration/calibration.h"
#include "calibration/linear_algebra.h"
#include "calibration/samples.h"
#include "model/tensors.h"
#include "store/fit.h"

namespace coppice {

void check_calibration(const ModelOutline& wide, std::string_view text, const Staging& staging, uint64_t memory) {
  require_linear_algebra();
  calibration_samples(text, wide.info, Tokenizer::deserialize(wide.tokenizer, wide.info.source));
  const ModelSize size = model_size(wide.info.spec, Encoding::kQ4);
  require_memory_for(staging.paths().name, size, memory);
  staging.require_space(size.total() + model_size(wide.info.spec, wide.tensors).total());
}

void install_calibrated(const std::filesystem::path& wide, std::string_view text, const Staging& staging,
                        const ProgressCallback& on_progress) {
  const PackedFile file(wide);
  ModelInfo info = read_model_info(file);
  const std::string tokenizer = file.read(kTokenizerEntry);
  const auto samples = calibration_samples(text, info, Tokenizer::deserialize(tokenizer, wide.string()));
  info.quant = Encoding::kQ4;
  if (!info.import_note.empty()) info.import_note = "its source was already quantised; a BF16 source loses less";
  for (const auto& sample : samples) info.calibration_tokens += static_cast<int>(sample.size());

  const std::array<std::pair<const char*, std::string>, 3> tables = {
      {{kInfoEntry, serialize_model_info(info)}, {kTokenizerEntry, tokenizer}, {kStampEntry, file.read(kStampEntry)}}};
  std::vector<EntryPlan> entries = entries_for(info.spec, info.quant);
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
  for (const auto& [name, bytes] : tables) writer.write_entry(next_table++, bytes);
  writer.finish();
  staging.publish();
  meter.finish();
}

}  // namespace coppice
