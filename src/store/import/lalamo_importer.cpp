#include "store/import/lalamo_importer.h"

#include <nlohmann/json.hpp>
#include <numeric>

#include "base/error.h"
#include "format/tiles.h"
#include "model/families/lalamo.h"
#include "store/import/checkpoint.h"
#include "store/import/lalamo_entries.h"
#include "store/import/text_settings.h"
#include "store/import/widths.h"

namespace coppice {
namespace {

constexpr const char* kSpeculatorConfigFile = "speculator/config.json";

// The rows of an entry that one piece holds. A vector is converted whole.
uint64_t rows_in_piece(const LalamoEntry& entry, const PackedEntry& packed) {
  return packed.matrix ? packed.piece_bytes / packed.matrix->tile_bytes() * kTileRows : entry.row_count();
}

class LalamoImporter final : public Importer {
 public:
  LalamoImporter(Source& source, PlannedModel model, std::optional<Encoding> quant) : model_(std::move(model)) {
    ModelInfo& info = model_.outline.info;
    LalamoFile file = open_weights(source, "model.safetensors");
    const std::optional<Encoding> own = lalamo_width(model_.plan, file);
    info.quant = quant.value_or(own.value_or(Encoding::kQ4));
    keeps_codes_ = info.quant == own;
    entries_ = lalamo_entries(model_.plan, file, info.quant, keeps_codes_);
    if (own && !keeps_codes_) info.import_note = describe_other_width(*own, info.quant);
    if (!info.is_drafter) {
      read_lalamo_text_settings(source, model_);
      add_speculator_if_usable(source);
    }
    model_.outline.tensors.clear();
    for (const LalamoEntry& entry : entries_) {
      model_.outline.tensors.push_back(entry.plan);
      info.has_signs |= entry.kind == LalamoEntry::Kind::kInputSigns || entry.kind == LalamoEntry::Kind::kOutputSigns;
    }
  }

  ModelOutline& outline() override { return model_.outline; }

  void write_tensors(PackedWriter& writer, const Journal& journal, Meter& meter) override {
    std::vector<ConversionInput> inputs;
    inputs.reserve(files_.size());
    for (const Checkpoint::Shard& file : files_) inputs.push_back({file.file.get(), file.origin});
    const PackedHeader& header = writer.header();
    std::vector<ConversionJob> jobs;
    for (size_t index = 0; index < entries_.size(); ++index) add_jobs(index, header.entries[index], jobs);
    const auto converter = [&](const ConversionJob& job, JobBytes& in, std::span<std::byte> out) {
      const LalamoEntry& entry = entries_[job.entry];
      const auto bytes_of = [&](const SourceRange& range) {
        return in.borrowed.at(std::ranges::find(job.ranges, range) - job.ranges.begin());
      };
      try {
        entry.convert(rows_of(job, header.entries[job.entry]), bytes_of, out);
      } catch (const Error& error) {
        fail(error.kind(), "{}: {}", entry.origin, error.what());
      }
    };
    convert_files(inputs, jobs, converter, writer, journal, meter);
  }

 private:
  LalamoFile open_weights(Source& source, const std::string& name) {
    std::unique_ptr<SourceFile> file = source.open(name);
    if (!file) fail(ErrorKind::kNotFound, "{} has no {}", source.name(), name);
    files_.push_back({source.origin(name), std::move(file)});
    return {*files_.back().file, files_.back().origin, files_.size() - 1};
  }

  void add_speculator(Source& source, std::string_view config) {
    const std::string origin = source.origin(kSpeculatorConfigFile);
    const ImportPlan plan = plan_lalamo_import(parse_json(config, origin), origin);
    if (!plan.is_drafter) fail(ErrorKind::kCorrupt, "{} describes no drafter", origin);
    ModelInfo& info = model_.outline.info;
    ModelInfo drafter = outline_model(source, plan, info.quant).outline.info;
    drafter.source = source.origin("speculator");
    check_drafter_fits(drafter, info);
    LalamoFile file = open_weights(source, "speculator/model.safetensors");
    std::ranges::move(lalamo_entries(plan, file, info.quant, keeps_codes_), std::back_inserter(entries_));
    info.drafter = plan.drafter;
  }

  // The model is of use without it.
  void add_speculator_if_usable(Source& source) {
    const std::optional<std::string> config = read_text_file(source, kSpeculatorConfigFile, kMaxSettingsBytes);
    if (!config) return;
    try {
      add_speculator(source, *config);
    } catch (const Error& error) {
      const auto faults = {ErrorKind::kNotFound, ErrorKind::kUnsupported, ErrorKind::kCorrupt,
                           ErrorKind::kInvalidArgument};
      if (std::ranges::count(faults, error.kind()) == 0) throw;
      std::string& note = model_.outline.info.import_note;
      note += fmt::format("{}its drafter was left out: {}", note.empty() ? "" : "; ", error.what());
    }
  }

  RowRun rows_of(const ConversionJob& job, const PackedEntry& packed) const {
    const LalamoEntry& entry = entries_[job.entry];
    const uint64_t first = job.first_piece * rows_in_piece(entry, packed);
    return {first, std::min(job.pieces * rows_in_piece(entry, packed), entry.row_count() - first)};
  }

  // A matrix's job has as few pieces as end with a whole group of rotated rows.
  void add_jobs(size_t index, const PackedEntry& packed, std::vector<ConversionJob>& jobs) const {
    const uint64_t rows = rows_in_piece(entries_[index], packed);
    const size_t step = packed.matrix ? std::lcm(rows, kGroupCols) / rows : packed.pieces();
    for (size_t piece = 0; piece < packed.pieces(); piece += step) {
      ConversionJob job{index, piece, std::min(step, packed.pieces() - piece), {}, true};
      job.ranges = entries_[index].ranges(rows_of(job, packed));
      jobs.push_back(std::move(job));
    }
  }

  PlannedModel model_;
  bool keeps_codes_ = false;
  std::vector<Checkpoint::Shard> files_;
  std::vector<LalamoEntry> entries_;
};

}  // namespace

std::unique_ptr<Importer> make_lalamo_importer(Source& source, PlannedModel model, std::optional<Encoding> quant) {
  return std::make_unique<LalamoImporter>(source, std::move(model), quant);
}

}  // namespace coppice
