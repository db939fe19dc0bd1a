#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/error.h"
#include "model/families/lalamo.h"
#include "store/import/lalamo_importer.h"
#include "store/import/opened_tower.h"
#include "store/import/stored_values.h"
#include "store/import/widths.h"

namespace coppice {
namespace {

class CheckpointImporter final : public Importer {
 public:
  CheckpointImporter(OpenedModel opened, std::optional<Encoding> quant)
      : model_(std::move(opened.model)), checkpoint_(std::move(opened.checkpoint)) {
    const WidthChoice widths = choose_widths(model_.plan, checkpoint_, quant);
    model_.outline.info.quant = widths.quant;
    std::string& note = model_.outline.info.import_note;
    note += (note.empty() || widths.note.empty() ? "" : "; ") + widths.note;
    for (size_t index = 0; index < widths.layouts.size(); ++index) {
      model_.outline.tensors[index].matrix = widths.layouts[index];
    }
  }

  ModelOutline& outline() override { return model_.outline; }

  void write_tensors(PackedWriter& writer, const Journal& journal, Meter& meter) override {
    std::vector<ConversionInput> inputs;
    inputs.reserve(checkpoint_.shards.size());
    for (const Checkpoint::Shard& shard : checkpoint_.shards) {
      inputs.push_back({shard.file.get(), shard.origin});
    }
    std::vector<ConversionJob> jobs;
    for (size_t entry = 0; entry < checkpoint_.tensors.size(); ++entry) add_jobs(entry, writer.header(), jobs);
    const auto converter = [this](const ConversionJob& job, JobBytes& in, std::span<std::byte> out) {
      convert(job.entry, in, out);
    };
    convert_files(inputs, jobs, converter, writer, journal, meter);
  }

 private:
  // A job is a whole vector, or one piece of a matrix, or as few as end with a whole head, or all of one that
  // is transposed.
  void add_jobs(size_t index, const PackedHeader& header, std::vector<ConversionJob>& jobs) const {
    const PackedEntry& entry = header.entries[index];
    const TensorPlan& plan = model_.plan.tensors[index];
    const uint64_t rows = plan.rows;
    const uint64_t piece_rows = entry.matrix ? entry.piece_bytes / entry.matrix->tile_bytes() * kTileRows : rows;
    const bool is_cut = entry.matrix && !checkpoint_.tensors[index].order.transposed;
    const uint64_t step = is_cut ? std::lcm(piece_rows, std::max(plan.paired_head, 1)) : rows;
    for (uint64_t row = 0; row < rows; row += step) {
      const uint64_t count = std::min(step, rows - row);
      jobs.push_back({index, row / piece_rows, entry.matrix ? ceil_div(count, piece_rows) : entry.pieces(),
                      checkpoint_.tensors[index].ranges_to_read(row * plan.cols, count * plan.cols)});
    }
  }

  void convert(size_t entry, JobBytes& in, std::span<std::byte> out) const {
    const StoredTensor& stored = checkpoint_.tensors[entry];
    const TensorPlan& plan = model_.plan.tensors[entry];
    const std::optional<MatrixLayout>& layout = model_.outline.tensors[entry].matrix;
    try {
      if (layout && takes_codes(*layout, stored.type)) return store_codes(*layout, decode_codes(plan, stored, in), out);
      store_floats(layout, decode_floats(plan, stored, in), out);
    } catch (const Error& error) {
      fail(error.kind(), "{}: tensor {}: {}", checkpoint_.shards[stored.runs.front().shard].origin, stored.name,
           error.what());
    }
  }

  PlannedModel model_;
  Checkpoint checkpoint_;
};

}  // namespace

std::unique_ptr<Importer> make_tower_importer(Source& source, const ModelInfo& model) {
  if (model.random_weights) return make_random_tower_importer(source);
  return std::make_unique<CheckpointImporter>(open_tower(source, model),
                                              model.quant == Encoding::kF16 ? Encoding::kF16 : Encoding::kQ8);
}

std::unique_ptr<Importer> make_checkpoint_importer(Source& source, std::optional<Encoding> quant) {
  if (auto gguf = open_gguf_if_chosen(source)) return std::make_unique<CheckpointImporter>(std::move(*gguf), quant);
  PlannedModel model = plan_model(source, Encoding::kQ4);
  if (is_lalamo_config(parse_json(model.config, kConfigFile)))
    return make_lalamo_importer(source, std::move(model), quant);
  return std::make_unique<CheckpointImporter>(open_safetensors_model(source, std::move(model)), quant);
}

}  // namespace coppice
