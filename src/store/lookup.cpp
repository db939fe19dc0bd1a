#include "store/lookup.h"

#include <algorithm>

#include "base/error.h"
#include "base/lower_case.h"
#include "calibration/samples.h"
#include "store/folder_source.h"
#include "store/staging.h"
#include "store/suggestions.h"

namespace coppice {
namespace {

bool is_stale(const InstalledModel& model, const SourceName& source) {
  return source.is_folder && PackedFile(model.path).read(kStampEntry) != folder_stamp(source.location);
}

bool holds_safetensors(const std::filesystem::path& folder) {
  const std::filesystem::directory_iterator files(folder);
  return std::any_of(begin(files), end(files), [](const auto& file) {
    return file.path().extension() == ".safetensors" && !is_hidden_file(file.path());
  });
}

// The hub takes a repo's name in any case.
bool comes_from(const ModelInfo& info, const SourceName& source) {
  if (source.is_folder) return info.source == source.location;
  if (source.entry != nullptr && source.entry->has_source(info.source)) return true;
  return in_lower_case(info.source) == in_lower_case(source.location);
}

// The installed model that best stands for a source: a fresh one, then the narrowest, then one with a default name.
std::optional<InstalledModel> best_from_source(const std::vector<InstalledModel>& models, const SourceName& source,
                                               const PullOptions& options) {
  const std::optional<Encoding> quant = options.quant ? options.quant : source.quant;
  const auto has_default_name = [&](const InstalledModel& model) {
    return model.name == default_model_name(source, model.info.quant, model.info.random_weights) ||
           model.name == short_model_name(source, model.info.quant, model.info.random_weights);
  };
  std::optional<InstalledModel> best;
  std::tuple<bool, bool, bool, uint64_t> best_rank;
  for (const InstalledModel& model : models) {
    const ModelInfo& info = model.info;
    if (!comes_from(info, source) || (quant && info.quant != *quant)) continue;
    if (!source.revision.empty() && info.revision != source.revision && !has_default_name(model)) continue;
    // Noise stands in for a source only when asked for, or when the source is a config alone.
    if (info.random_weights != options.random_weights &&
        (options.random_weights || !source.is_folder || holds_safetensors(source.location))) {
      continue;
    }
    const std::tuple rank(is_stale(model, source), info.quant != Encoding::kQ4, !has_default_name(model), model.bytes);
    if (best && rank >= best_rank) continue;
    best = model;
    best_rank = rank;
  }
  return best;
}

// Whether `text` is a checkpoint folder that only shares its last name with the folder at `location`.
bool is_namesake_folder(const std::string& text, const std::filesystem::path& location) {
  std::error_code unreachable;
  return location.is_absolute() && location.filename() == text && !is_folder_at(text, location.string()) &&
         exists(std::filesystem::path(text) / "config.json", unreachable);
}

// The options that import a changed folder as it was imported before, but for any calibration.
PullOptions options_like(const InstalledModel& stale, const StoreListing& listing, PullOptions options) {
  options.quant = stale.info.quant;
  options.random_weights = stale.info.random_weights;
  const auto is_target = [&](const InstalledModel& other) { return other.info.source == stale.info.target; };
  if (const auto target = std::ranges::find_if(listing.models, is_target); target != listing.models.end()) {
    options.target = target->name;
  }
  return options;
}

}  // namespace

bool is_installed(const std::filesystem::path& home, const std::string& name) {
  return is_valid_model_name(name) && exists(ModelPaths(home, name).model);
}

InstalledModel load_installed(const std::filesystem::path& home, const std::string& name) {
  return load_model_at(ModelPaths(home, name).model, name);
}

InstalledModel load_model_at(const std::filesystem::path& path, const std::string& name) {
  const PackedFile file(path);
  return {name, path, file.file().size(), read_model_info(file)};
}

bool is_folder_at(const std::string& text, const std::string& location) {
  std::error_code unreachable;
  return std::filesystem::is_directory(text, unreachable) && std::filesystem::canonical(text, unreachable) == location;
}

SourceName parse_or_suggest(const Store& store, const std::string& text) {
  try {
    return parse_source_name(text);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kNotFound) throw;
    fail(error.kind(), "{}{}", error.what(), suggest_any_model(text, store.list().models_and_drafters()));
  }
}

std::optional<InstalledModel> match_installed(const std::vector<InstalledModel>& models, const std::string& text) {
  for (const std::string_view width : {"", ":q8", ":f16"}) {
    for (const InstalledModel& model : models) {
      if (model.name.starts_with(text) && model.name.substr(text.size()) == width) return model;
    }
  }
  const std::optional<SourceName> source = parse_hub_name(text);
  return source ? best_from_source(models, *source, {}) : std::nullopt;
}

std::variant<InstalledModel, MissingModel> look_up(const Store& store, const std::string& model, PullOptions options) {
  const std::filesystem::path& home = store.home();
  if (is_installed(home, model)) {
    InstalledModel named = load_installed(home, model);
    const ModelInfo& info = named.info;
    if (options.quant.value_or(info.quant) == info.quant && !is_namesake_folder(model, info.source)) {
      // A relative path can spell the name of its own import, and then means the folder as it is now. A calibrated
      // model cannot be made again from the folder alone, so its name goes on meaning it.
      if (info.calibration_tokens > 0 || !is_folder_at(model, info.source) ||
          !is_stale(named, parse_source_name(model))) {
        return named;
      }
      options.quant = info.quant;
    }
  } else if (std::error_code unreachable; !std::filesystem::exists(model, unreachable)) {
    for (const std::string& name : {model + ":q8", model + ":f16"}) {
      if (!options.quant && is_installed(home, name)) return load_installed(home, name);
    }
    const std::string stem = model.substr(0, model.size() - kCalibratedSuffix.size());
    if (model.ends_with(kCalibratedSuffix) && catalogue_entry(stem) != nullptr) {
      options.name = model;
      options.calibration_text = built_in_calibration_text();
      return MissingModel{stem, std::move(options)};
    }
  }
  const SourceName source = parse_or_suggest(store, model);
  const StoreListing listing = store.list();
  const std::optional<InstalledModel> best = best_from_source(listing.models_and_drafters(), source, options);
  if (!best) return MissingModel{model, std::move(options)};
  if (is_stale(*best, source)) return MissingModel{model, options_like(*best, listing, std::move(options))};
  return *best;
}

}  // namespace coppice
