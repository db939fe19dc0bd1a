#include "store/store.h"

#include <algorithm>

#include "base/environment.h"
#include "base/error.h"
#include "base/system.h"
#include "calibration/samples.h"
#include "format/checksum.h"
#include "store/calibrated_install.h"
#include "store/folder_source.h"
#include "store/hub/hub_source.h"
#include "store/install.h"
#include "store/names.h"

namespace coppice {
namespace {

// Gives std::filesystem's errors the library's own type.
template <class Action>
auto with_io_errors(Action action) {
  try {
    return action();
  } catch (const std::filesystem::filesystem_error& error) {
    fail(ErrorKind::kIo, "cannot use {}: {}", error.path1().string(), error.code().message());
  }
}

InstalledModel load_installed(const ModelPaths& paths) {
  const PackedFile file(paths.model);
  return {paths.name, paths.model, file.file().size(), read_model_info(file)};
}

bool is_installed(const std::filesystem::path& home, const std::string& name) {
  return is_valid_model_name(name) && exists(ModelPaths(home, name).model);
}

bool has_files(const std::filesystem::path& home, const std::string& name) {
  return is_installed(home, name) || (is_valid_model_name(name) && exists(ModelPaths(home, name).partial));
}

uint64_t disk_bytes_of(const std::filesystem::path& path) {
  try {
    const File file = File::open_to_read(path);
    return std::min(file.size(), file.allocated_size());
  } catch (const Error&) {
    return 0;  // Gone or unreadable, which must not stop a listing or a removal.
  }
}

// `name` itself, or the only width of it that `present` accepts.
template <class Present>
std::optional<std::string> complete_name(const std::string& name, Present present) {
  if (present(name)) return name;
  const bool q8 = present(name + ":q8");
  const bool f16 = present(name + ":f16");
  if (q8 && f16) fail(ErrorKind::kInvalidArgument, "say which is meant: {0}:q8 or {0}:f16", name);
  if (!q8 && !f16) return std::nullopt;
  return name + (q8 ? ":q8" : ":f16");
}

[[noreturn]] void fail_as_not_installed(const std::string& name) {
  fail(ErrorKind::kNotFound, "no model named {:.300} is installed", name);
}

// The default name that the model would have if its repo were called by its short name.
std::optional<std::string> short_model_name(SourceName source, Encoding quant, bool random_weights) {
  const CatalogueEntry* entry = catalogue_entry_from(source.location);
  if (entry == nullptr) return std::nullopt;
  source.location = entry->name;
  return default_model_name(source, quant, random_weights);
}

// The default name, made distinct if a model from elsewhere has it: only --name replaces another source's model.
// A repo in the catalogue has two, and gets the one it was asked for by, unless it is installed under the other.
std::string choose_name(const StoreListing& listing, const SourceName& source, std::optional<Encoding> quant,
                        bool random_weights, bool by_short_name, std::string_view suffix = {}) {
  const Encoding width = quant.value_or(Encoding::kQ4);
  std::string name = default_model_name(source, width, random_weights).append(suffix);
  const std::vector<InstalledModel> installed = listing.models_and_drafters();
  if (std::optional<std::string> other = short_model_name(source, width, random_weights)) {
    *other += suffix;
    if (by_short_name) std::swap(name, *other);
    const auto found = std::ranges::find(installed, *other, &InstalledModel::name);
    if (found != installed.end() && found->info.source == source.location) name = *other;
  }
  const bool taken = std::ranges::any_of(installed, [&](const InstalledModel& model) {
    return model.name == name && (model.info.source != source.location || (quant && model.info.quant != *quant) ||
                                  model.info.random_weights != random_weights);
  });
  return taken ? fmt::format("{}-{:06x}", name, checksum(source.location) & 0xFFFFFF) : name;
}

bool is_stale(const InstalledModel& model, const SourceName& source) {
  return source.is_folder && PackedFile(model.path).read(kStampEntry) != folder_stamp(source.location);
}

bool holds_safetensors(const std::filesystem::path& folder) {
  const std::filesystem::directory_iterator files(folder);
  return std::any_of(begin(files), end(files),
                     [](const auto& file) { return file.path().extension() == ".safetensors"; });
}

// The installed model that best stands for a source: a fresh one, then the narrowest, then one with a default name.
std::optional<InstalledModel> best_from_source(const StoreListing& listing, const SourceName& source,
                                               const PullOptions& options) {
  const std::optional<Encoding> quant = options.quant ? options.quant : source.quant;
  const auto has_default_name = [&](const InstalledModel& model) {
    return model.name == default_model_name(source, model.info.quant, model.info.random_weights) ||
           model.name == short_model_name(source, model.info.quant, model.info.random_weights);
  };
  std::optional<InstalledModel> best;
  std::tuple<bool, bool, bool, uint64_t> best_rank;
  for (const InstalledModel& model : listing.models_and_drafters()) {
    const ModelInfo& info = model.info;
    if (info.source != source.location || (quant && info.quant != *quant)) continue;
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

bool is_folder_at(const std::string& text, const std::string& location) {
  std::error_code unreachable;
  return std::filesystem::is_directory(text, unreachable) && std::filesystem::canonical(text, unreachable) == location;
}

// Whether `text` is a checkpoint folder that only shares its last name with the folder at `location`.
bool is_namesake_folder(const std::string& text, const std::filesystem::path& location) {
  std::error_code unreachable;
  return location.is_absolute() && location.filename() == text && !is_folder_at(text, location.string()) &&
         exists(std::filesystem::path(text) / "config.json", unreachable);
}

void import_source(const SourceName& from, InstallRequest request, const ModelPaths& paths, Meter& meter) {
  // A folder's stamp rests on modification times, so an explicit pull does not trust it.
  request.keep_if_current = !from.is_folder;
  request.open_source = [&] {
    const Heartbeat heartbeat = [&meter] { meter.beat(); };
    return from.is_folder ? open_folder_source(from.location, heartbeat)
                          : open_hub_source(from.location, from.revision.empty() ? "main" : from.revision, heartbeat);
  };
  try {
    install(request, Staging(paths), meter);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kBusy || !exists(paths.partial)) throw;
    fail(error.kind(), "{} (pull it again to resume, or remove the unfinished {})", error.what(), paths.name);
  }
}

// The q8 copy is a model like any other until the work is done, so that a second attempt need not download it again.
void import_calibrated(const SourceName& from, const std::filesystem::path& home, const ModelPaths& paths,
                       const PullOptions& options, uint64_t memory) {
  const std::string& text = *options.calibration_text;
  const ModelPaths wide(home, paths.name + ".calibrating");
  const Staging staging(paths);
  InstallRequest request;
  request.quant = Encoding::kQ8;
  request.admit = [&](const ModelOutline& outline) { check_calibration(outline, text, staging, memory); };
  Meter meter(paths.name, options.on_progress);
  import_source(from, request, wide, meter);
  try {
    install_calibrated(wide.model, text, staging, options.on_progress);
  } catch (const Error& error) {
    fail(error.kind(), "{} (its q8 copy is kept for another attempt, as {})", error.what(), wide.name);
  }
  remove(wide.model);
}

}  // namespace

std::vector<InstalledModel> StoreListing::models_and_drafters() const {
  std::vector<InstalledModel> all = models;
  all.insert(all.end(), drafters.begin(), drafters.end());
  return all;
}

std::filesystem::path Store::default_home() {
  const auto variable = [](const char* name) { return std::filesystem::path(environment_variable(name)); };
  if (auto home = variable("COPPICE_HOME"); !home.empty()) return home;
  if (const auto data = variable("XDG_DATA_HOME"); data.is_absolute()) return data / "coppice";
  if (const auto home = variable("HOME"); !home.empty()) return home / ".local/share/coppice";
  fail(ErrorKind::kInvalidArgument, "there is nowhere to keep models: set COPPICE_HOME or HOME");
}

Store::Store(std::filesystem::path home) : home_(std::move(home)) {}

uint64_t Store::free_bytes() const {
  return with_io_errors([&] {
    std::filesystem::path folder = absolute(home_ / ModelPaths::kFolder);
    while (!exists(folder)) folder = folder.parent_path();
    return space(folder).available;
  });
}

InstalledModel Store::pull(const std::string& source, const PullOptions& options) const {
  return with_io_errors([&] {
    const std::string expanded = expand_catalogue_name(source);
    const SourceName from = parse_source_name(expanded);
    if (options.quant && from.quant && options.quant != from.quant) {
      fail(ErrorKind::kInvalidArgument, "{} contradicts the quant {}", source, to_string(*options.quant));
    }
    InstallRequest request;
    request.quant = options.quant ? options.quant : from.quant;
    request.random_weights = options.random_weights;
    if (!options.target.empty()) request.target = find(options.target).info;
    const bool is_q4 = request.quant.value_or(Encoding::kQ4) == Encoding::kQ4;
    const bool calibrated = options.calibration_text.has_value();
    if (calibrated && (!is_q4 || options.random_weights || request.target)) {
      fail(ErrorKind::kInvalidArgument, "calibration makes a q4 model from trained weights, and no other kind");
    }
    const ModelPaths paths(home_, !options.name.empty()
                                      ? options.name
                                      : choose_name(list(), from, request.quant, request.random_weights,
                                                    expanded != source, calibrated ? kCalibratedSuffix : ""));

    // Only a download is refused for want of memory. The catalogue can tell without the network, at the default width.
    const uint64_t memory = from.is_folder ? UINT64_MAX : options.memory.value_or(available_memory());
    if (const CatalogueEntry* entry = catalogue_entry_from(from.location); entry != nullptr && is_q4) {
      require_memory_for(paths.name, entry->size, memory);
    }
    if (calibrated) {
      import_calibrated(from, home_, paths, options, memory);
    } else {
      request.admit = [&](const ModelOutline& outline) {
        require_memory_for(paths.name, model_size(outline.info.spec, outline.tensors), memory);
      };
      Meter meter(paths.name, options.on_progress);
      import_source(from, request, paths, meter);
    }
    return load_installed(paths);
  });
}

InstalledModel Store::resolve(const std::string& model, const PullOptions& options) const {
  const auto again = [&](const InstalledModel& stale, const std::string& name) {
    const std::vector<InstalledModel> models = list().models;
    const auto is_target = [&](const InstalledModel& other) { return other.info.source == stale.info.target; };
    const auto target = std::ranges::find_if(models, is_target);
    return PullOptions{stale.info.quant,
                       name,
                       stale.info.random_weights,
                       options.on_progress,
                       options.memory,
                       {},
                       target != models.end() ? target->name : ""};
  };
  return with_io_errors([&] {
    if (is_installed(home_, model)) {
      InstalledModel named = load_installed(ModelPaths(home_, model));
      if (options.quant.value_or(named.info.quant) == named.info.quant) {
        // A relative path can spell the name of its own import, and then means the folder as it is now.
        if (is_folder_at(model, named.info.source) && is_stale(named, parse_source_name(model))) {
          return pull(model, again(named, model));
        }
        if (!is_namesake_folder(model, named.info.source)) return named;
      }
    } else if (std::error_code unreachable; !options.quant && !std::filesystem::exists(model, unreachable)) {
      for (const std::string& name : {model + ":q8", model + ":f16"}) {
        if (is_installed(home_, name)) return load_installed(ModelPaths(home_, name));
      }
    }
    if (const auto stem = model.substr(0, model.size() - kCalibratedSuffix.size());
        model.ends_with(kCalibratedSuffix) && catalogue_entry(stem) != nullptr) {
      PullOptions calibrated = options;
      calibrated.name = model;
      calibrated.calibration_text = built_in_calibration_text();
      return pull(stem, calibrated);
    }
    const SourceName source = parse_source_name(expand_catalogue_name(model));
    const std::optional<InstalledModel> installed = best_from_source(list(), source, options);
    if (!installed) return pull(model, options);
    if (!is_stale(*installed, source)) return *installed;
    // Under the default name: a model that the user named is a snapshot, and stays as it is.
    return pull(model, again(*installed, options.name));
  });
}

StoreListing Store::list() const {
  return with_io_errors([&] {
    StoreListing listing;
    if (!exists(home_ / ModelPaths::kFolder)) return listing;
    std::map<std::string, std::vector<std::filesystem::path>> files;
    for (const auto& file : std::filesystem::directory_iterator(home_ / ModelPaths::kFolder)) {
      if (const auto name = model_name_for(file.path().stem().string())) files[*name].push_back(file.path());
    }
    for (const auto& [name, paths] : files) {
      for (const std::filesystem::path& path : paths) {
        if (path.extension() == ModelPaths::kPartialExtension) {
          listing.unfinished.push_back({name, disk_bytes_of(path), "its pull has not finished"});
        }
        if (path.extension() != ModelPaths::kModelExtension) continue;
        try {
          InstalledModel model = load_installed(ModelPaths(home_, name));
          (model.info.is_drafter ? listing.drafters : listing.models).push_back(std::move(model));
        } catch (const Error& error) {
          listing.damaged.push_back({name, disk_bytes_of(path), error.what()});
        }
      }
    }
    return listing;
  });
}

std::optional<InstalledModel> Store::drafter_for(const ModelInfo& model) const {
  return with_io_errors([&] {
    std::optional<InstalledModel> last;
    for (const InstalledModel& drafter : list().drafters) {
      if (drafter.info.target != model.source || drafter.info.random_weights != model.random_weights) continue;
      if (!last || last_write_time(drafter.path) > last_write_time(last->path)) last = drafter;
    }
    return last;
  });
}

InstalledModel Store::find(const std::string& name) const {
  return with_io_errors([&] {
    const auto full_name = complete_name(name, [&](const std::string& text) { return is_installed(home_, text); });
    if (full_name) return load_installed(ModelPaths(home_, *full_name));
    if (has_files(home_, name)) {
      fail(ErrorKind::kNotFound, "{} is not installed: its pull has not finished; pull it again to resume", name);
    }
    const CatalogueEntry* entry = catalogue_entry(name);
    for (const InstalledModel& model : list().models_and_drafters()) {
      if ((entry != nullptr ? entry->source : name) == model.info.source || is_folder_at(name, model.info.source))
        return model;
    }
    fail_as_not_installed(name);
  });
}

InstalledModel Store::verify(const std::string& name, const ProgressCallback& on_progress) const {
  InstalledModel model = find(name);
  const PackedFile file(model.path);
  Meter meter(model.name, on_progress);
  meter.start(model.bytes, 0);
  file.verify([&](uint64_t done) { meter.reach(done); });
  meter.finish();
  return model;
}

uint64_t Store::remove(const std::string& name) const {
  return with_io_errors([&] {
    const auto present = [&](const std::string& text) { return has_files(home_, text); };
    auto full_name = complete_name(name, present);
    // A repo in the catalogue may be installed under either of its names.
    if (const auto* entry = catalogue_entry(name); entry && !full_name)
      full_name = complete_name(entry->source, present);
    if (const auto* entry = catalogue_entry_from(name); entry && !full_name)
      full_name = complete_name(entry->name, present);
    if (!full_name) fail_as_not_installed(name);
    const ModelPaths paths(home_, *full_name);
    const uint64_t freed = disk_bytes_of(paths.model) + disk_bytes_of(paths.partial);
    // Taking the lock creates the partial file, which a full disk may refuse; without one there is no pull to stop.
    if (exists(paths.partial)) Staging(paths).clear();
    std::filesystem::remove(paths.model);
    return freed;
  });
}

}  // namespace coppice
