#include "store/pull.h"

#include <algorithm>

#include "base/error.h"
#include "base/system.h"
#include "format/checksum.h"
#include "store/calibrated_install.h"
#include "store/folder_source.h"
#include "store/hub/hub_source.h"

namespace coppice {

Pull::Pull(const Store& store, const std::string& source, PullOptions options)
    : store_(store), options_(std::move(options)) {
  const std::string expanded = expand_catalogue_name(source);
  by_short_name_ = expanded != source;
  from_ = parse_source_name(expanded);
  if (options_.quant && from_.quant && options_.quant != from_.quant) {
    fail(ErrorKind::kInvalidArgument, "{} contradicts the quant {}", source, to_string(*options_.quant));
  }
  if (!options_.quant) options_.quant = from_.quant;
  if (!options_.target.empty()) target_ = store.find(options_.target).info;
  const bool is_q4 = options_.quant.value_or(Encoding::kQ4) == Encoding::kQ4;
  if (options_.calibration_text && (!is_q4 || options_.random_weights || target_)) {
    fail(ErrorKind::kInvalidArgument, "calibration makes a q4 model from trained weights, and no other kind");
  }
}

std::string Pull::name() const {
  if (!options_.name.empty()) return options_.name;
  const Encoding width = options_.quant.value_or(Encoding::kQ4);
  const bool calibrated = options_.calibration_text.has_value();
  const std::string_view suffix = calibrated ? kCalibratedSuffix : "";
  std::string name = default_model_name(from_, width, options_.random_weights).append(suffix);
  const std::vector<InstalledModel> installed = store_.list().models_and_drafters();
  // A repo in the catalogue has two names, and gets the one it was asked for by, unless it is installed under the
  // other.
  if (std::optional<std::string> other = short_model_name(from_, width, options_.random_weights)) {
    *other += suffix;
    if (by_short_name_) std::swap(name, *other);
    const auto found = std::ranges::find(installed, *other, &InstalledModel::name);
    if (found != installed.end() && found->info.source == from_.location) name = *other;
  }
  const auto holder = std::ranges::find(installed, name, &InstalledModel::name);
  if (holder == installed.end()) return name;
  const ModelInfo& info = holder->info;
  const bool is_same_kind = info.source == from_.location && info.quant == options_.quant.value_or(info.quant) &&
                            info.random_weights == options_.random_weights &&
                            (info.calibration_tokens > 0) == calibrated;
  return is_same_kind ? name : fmt::format("{}-{:06x}", name, checksum(from_.location) & 0xFFFFFF);
}

std::string Pull::unused_name() const {
  const std::string first = name();
  std::string unused = first;
  for (int number = 2; exists(ModelPaths(store_.home(), unused).model); ++number) {
    unused = fmt::format("{}-{}", first, number);
  }
  return unused;
}

void Pull::run(const Staging& staging) const {
  const std::string& name = staging.paths().name;
  // Only a download is refused for want of memory. The catalogue can tell without the network, at the default width.
  const uint64_t memory = from_.is_folder ? UINT64_MAX : options_.memory.value_or(available_memory());
  const CatalogueEntry* entry = catalogue_entry_from(from_.location);
  if (entry != nullptr && options_.quant.value_or(Encoding::kQ4) == Encoding::kQ4) {
    require_memory_for(name, entry->size, memory);
  }
  if (options_.calibration_text) return import_calibrated(staging, *options_.calibration_text, memory);
  InstallRequest request;
  request.quant = options_.quant;
  request.random_weights = options_.random_weights;
  request.target = target_;
  request.admit = [&](const ModelOutline& outline) {
    require_memory_for(name, model_size(outline.info.spec, outline.tensors), memory);
  };
  Meter meter(name, options_.on_progress);
  import_into(staging, request, meter);
}

void Pull::import_into(const Staging& staging, InstallRequest request, Meter& meter) const {
  // A folder's stamp rests on modification times, so an explicit pull does not trust it.
  request.keep_if_current = !from_.is_folder;
  request.open_source = [&] {
    const Heartbeat heartbeat = [&meter](std::string_view waiting) { meter.beat(waiting); };
    return from_.is_folder
               ? open_folder_source(from_.location, heartbeat)
               : open_hub_source(from_.location, from_.revision.empty() ? "main" : from_.revision, heartbeat);
  };
  try {
    install(request, staging, meter);
  } catch (const Error& error) {
    if (!staging.can_resume()) throw;
    fail(error.kind(), "{} (run the same command again to resume, or remove the unfinished {})", error.what(),
         staging.paths().name);
  }
}

// The q8 copy is a model like any other until the work is done, so that a second attempt need not download it again.
void Pull::import_calibrated(const Staging& staging, const std::string& text, uint64_t memory) const {
  const ModelPaths wide(store_.home(), staging.paths().name + ".calibrating");
  InstallRequest request;
  request.quant = Encoding::kQ8;
  request.admit = [&](const ModelOutline& outline) { check_calibration(outline, text, staging, memory); };
  Meter meter(staging.paths().name, options_.on_progress);
  import_into(Staging(wide), request, meter);
  try {
    install_calibrated(wide.model, text, staging, options_.on_progress);
  } catch (const Error& error) {
    fail(error.kind(), "{} (its q8 copy is kept for another attempt, as {})", error.what(), wide.name);
  }
  remove(wide.model);
}

}  // namespace coppice
