#include "store/install.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "format/checksum.h"
#include "store/import/importer.h"

namespace coppice {
namespace {

constexpr int kMaxInstallAttempts = 3;

// The file that an import will write: the importer's tensors, then these tables.
struct OutputPlan {
  OutputPlan(const ModelOutline& outline, const std::string& stamp)
      : tables{{{kInfoEntry, serialize_model_info(outline.info)},
                {kTokenizerEntry, outline.tokenizer},
                {kStampEntry, stamp}}} {
    std::vector<EntryPlan> entries = outline.tensors;
    for (const Table& table : tables) entries.push_back({table.name, table.bytes.size(), std::nullopt});
    header = lay_out_entries(entries);
  }

  uint64_t identity() const {
    uint64_t sum = checksum(encode_packed_header(header));
    for (const Table& table : tables) sum = checksum(table.bytes, sum);
    return sum;
  }

  struct Table {
    const char* name;
    std::string bytes;
  };
  std::array<Table, 3> tables;
  PackedHeader header;
};

bool is_already_installed(const OutputPlan& output, const std::filesystem::path& path, Meter& meter) {
  try {
    const PackedFile file(path);
    for (const OutputPlan::Table& table : output.tables) {
      if (file.read(table.name) != table.bytes) return false;
    }
    for (const PackedEntry& planned : output.header.entries) {
      if (file.entry(planned.name).matrix != planned.matrix) return false;
    }
    meter.start(file.file().size(), file.file().size());
    file.verify([&](uint64_t) { meter.beat(); });
    return true;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kCancelled) throw;
    return false;  // Missing, damaged or of another version: the pull replaces it.
  }
}

void write_model(Importer& importer, Source& source, const OutputPlan& output, const Staging& staging, Meter& meter) {
  if (source.stamp().empty()) staging.clear();
  const Journal journal(staging.paths().journal, output.identity());
  if (!journal.read(0)) {
    journal.keep_first(0);
    staging.file().resize(0);
  }
  staging.require_space(output.header.file_bytes);
  // A stack of experts arrives a matrix at a time, but each expert is later read as one range.
  if (importer.outline().info.spec.has_experts()) staging.file().reserve(output.header.file_bytes);

  PackedWriter writer(staging.file(), output.header);
  importer.write_tensors(writer, journal, meter);
  if (source.has_changed()) fail(ErrorKind::kCorrupt, "{} changed while it was being read", source.name());
  size_t entry = importer.outline().tensors.size();
  for (const OutputPlan::Table& table : output.tables) writer.write_entry(entry++, table.bytes);
  writer.finish();
}

void pair_with(const ModelInfo& target, ModelInfo& drafter) {
  if (!drafter.is_drafter || target.is_drafter) {
    fail(ErrorKind::kInvalidArgument, "--target pairs a trained drafter with a model, and {} is not one",
         target.is_drafter ? target.source : drafter.source);
  }
  drafter.target = target.source;
  check_drafter_fits(drafter, target);
}

void install_from(Source& source, const InstallRequest& request, const Staging& staging, Meter& meter) {
  const auto importer = request.tower_of         ? make_tower_importer(source, *request.tower_of)
                        : request.random_weights ? make_random_importer(source, request.quant.value_or(Encoding::kQ4))
                                                 : make_checkpoint_importer(source, request.quant);
  if (request.target) pair_with(*request.target, importer->outline().info);
  if (request.tower_of) importer->outline().info.target = request.tower_mark;
  const OutputPlan output(importer->outline(), source.stamp());
  if (request.keep_if_current && !source.stamp().empty() &&
      is_already_installed(output, staging.paths().model, meter)) {
    return staging.clear();
  }
  if (request.admit) request.admit(importer->outline());
  try {
    write_model(*importer, source, output, staging, meter);
  } catch (const Error& error) {
    // There is no telling which of the bytes read so far were wrong.
    if (error.kind() == ErrorKind::kCorrupt) staging.clear();
    throw;
  }
  staging.publish();
}

}  // namespace

void install(const InstallRequest& request, const Staging& staging, Meter& meter) {
  for (int attempt = 1;; ++attempt) {
    meter.start(0, 0);
    const std::unique_ptr<Source> source = request.open_source();
    try {
      install_from(*source, request, staging, meter);
      return meter.finish();
    } catch (const Error& error) {
      // Starting over helps if the fault may lie in an earlier attempt's bytes, or in a file since replaced.
      if (error.kind() != ErrorKind::kCorrupt || attempt == kMaxInstallAttempts) throw;
      if (meter.resumed_bytes() == 0 && !source->has_changed()) throw;
    }
  }
}

}  // namespace coppice
