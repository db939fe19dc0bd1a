#include "store/pull.h"

#include <algorithm>

#include "base/error.h"
#include "base/system.h"
#include "format/checksum.h"
#include "store/calibrated_install.h"
#include "store/folder_source.h"
#include "store/hub/hub_source.h"
#include "store/hub/offline_source.h"
#include "store/lookup.h"
#include "store/suggestions.h"
#include "store/woven_source.h"

namespace coppice {
namespace {

// Drafters are retrained in place. A Weaver does best with the one that it knows, and no harm to the text with another.
std::unique_ptr<Source> open_woven_dflash(const CatalogueEntry& entry, const Heartbeat& heartbeat) {
  try {
    return open_hub_source(entry.gpu_drafter, entry.woven_revision, heartbeat);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kNotFound) throw;
    return open_hub_source(entry.gpu_drafter, "main", heartbeat);
  }
}

}  // namespace

Pull::Pull(const Store& store, const std::string& source, PullOptions options)
    : store_(store), options_(std::move(options)), from_(parse_or_suggest(store, source)) {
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
    if (from_.entry != nullptr) std::swap(name, *other);
    const auto found = std::ranges::find(installed, *other, &InstalledModel::name);
    if (found != installed.end() && found->info.source == from_.location) name = *other;
  }
  const auto holder = std::ranges::find(installed, name, &InstalledModel::name);
  if (holder == installed.end()) return name;
  const ModelInfo& info = holder->info;
  const bool is_same_source =
      from_.entry != nullptr ? from_.entry->has_source(info.source) : info.source == from_.location;
  const bool is_same_kind = is_same_source && info.quant == options_.quant.value_or(info.quant) &&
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
  const bool smaller = prefers_smaller_source(name);
  if (entry != nullptr && options_.quant.value_or(Encoding::kQ4) == Encoding::kQ4 &&
      (smaller || entry->smaller_source.empty())) {
    require_memory_for(name, memory_needed(entry->size), memory);
  }
  if (options_.calibration_text) return import_calibrated(staging, *options_.calibration_text, memory);
  InstallRequest request;
  request.quant = options_.quant;
  request.random_weights = options_.random_weights;
  request.target = target_;
  request.admit = [&](const ModelOutline& outline) {
    require_memory_for(name, memory_needed(StoredModel{outline.info, outline.tensors, outline.tokenizer.size()}),
                       memory);
  };
  Meter meter(name, options_.on_progress);
  if (smaller && import_smaller_source(staging, request, meter)) return;
  import_into(staging, from_.location, request, meter);
}

// Other widths and calibration need the maker's own weights, and a model that came from them is updated from them.
bool Pull::prefers_smaller_source(const std::string& name) const {
  if (from_.entry == nullptr || from_.entry->smaller_source.empty()) return false;
  if (options_.quant.value_or(Encoding::kQ4) != Encoding::kQ4) return false;
  if (options_.random_weights || options_.calibration_text) return false;
  return std::ranges::none_of(store_.list().models, [&](const InstalledModel& model) {
    return model.name == name && model.info.source == from_.location && !model.info.random_weights;
  });
}

// False if that source is gone, or has become something that cannot be imported. A failure of the network or of this
// machine is thrown, as is any that comes once the weights have started to arrive.
bool Pull::import_smaller_source(const Staging& staging, InstallRequest request, Meter& meter) const {
  bool is_usable = false;
  request.quant = Encoding::kQ4;
  request.admit = [&is_usable, admit = request.admit](const ModelOutline& outline) {
    is_usable = true;
    admit(outline);
  };
  try {
    import_into(staging, from_.entry->smaller_source, request, meter);
    return true;
  } catch (const Error& error) {
    const auto faults = {ErrorKind::kNotFound, ErrorKind::kUnsupported, ErrorKind::kCorrupt,
                         ErrorKind::kInvalidArgument};
    if (is_usable || std::ranges::find(faults, error.kind()) == faults.end()) throw;
    meter.announce(fmt::format("Falling back to the maker's larger checkpoint, {}: {}", from_.location, error.what()));
    return false;
  }
}

std::unique_ptr<Source> Pull::open(const std::string& location, Meter& meter) const {
  const Heartbeat heartbeat = [&meter](std::string_view waiting) { meter.beat(waiting); };
  if (from_.is_folder) return open_folder_source(location, heartbeat);
  try {
    auto source = open_hub_source(location, from_.revision.empty() ? "main" : from_.revision, heartbeat);
    const CatalogueEntry* woven = catalogue_entry_woven_by(location);
    if (woven == nullptr) return source;
    return join_weaver_and_dflash(std::move(source), open_woven_dflash(*woven, heartbeat));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kNotFound || from_.entry != nullptr) throw;
    fail(error.kind(), "{}{}", error.what(), suggest_any_model(location, store_.list().models_and_drafters()));
  }
}

void Pull::import_into(const Staging& staging, const std::string& location, InstallRequest request,
                       Meter& meter) const {
  // A folder's stamp rests on modification times, so an explicit pull does not trust it.
  request.keep_if_current = !from_.is_folder;
  request.open_source = [&] { return open(location, meter); };
  try {
    install(request, staging, meter);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kNotFound && !from_.is_folder && is_hub_offline()) {
      fail(error.kind(), "HF_HUB_OFFLINE is set, so only Hugging Face's cache was searched: {}", error.what());
    }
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
  import_into(Staging(wide), from_.location, request, meter);
  try {
    install_calibrated(wide.model, text, staging, options_.on_progress);
  } catch (const Error& error) {
    fail(error.kind(), "{} (its q8 copy is kept for another attempt, as {})", error.what(), wide.name);
  }
  remove(wide.model);
}

}  // namespace coppice
