#include "store/store.h"

#include <algorithm>
#include <thread>

#include "base/environment.h"
#include "base/error.h"
#include "store/lookup.h"
#include "store/pull.h"
#include "store/suggestions.h"

namespace coppice {
namespace {

constexpr std::chrono::milliseconds kOtherPullPoll{100};

// Gives std::filesystem's errors the library's own type.
template <class Action>
auto with_io_errors(Action action) {
  try {
    return action();
  } catch (const std::filesystem::filesystem_error& error) {
    fail(ErrorKind::kIo, "cannot use {}: {}", error.path1().string(), error.code().message());
  }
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

// The names that a pull of `text` could have given. A family's name alone has none, since it does not say which size.
std::vector<std::string> names_from_hub(const std::string& text, const std::vector<InstalledModel>& installed) {
  const std::optional<SourceName> source = parse_hub_name(text);
  if (!source || (source->entry != nullptr && text.find(':') == std::string::npos)) return {};
  const Encoding width = source->quant.value_or(Encoding::kQ4);
  std::vector<std::string> names = {default_model_name(*source, width, false)};
  const std::optional<std::string> short_name = short_model_name(*source, width, false);
  if (!short_name) return names;
  const auto holder = std::ranges::find(installed, *short_name, &InstalledModel::name);
  if (source->entry != nullptr) {
    names.insert(names.begin(), *short_name);
  } else if (holder == installed.end() || holder->info.source == source->location) {
    names.push_back(*short_name);
  }
  return names;
}

[[noreturn]] void fail_as_not_installed(const std::string& name, const std::vector<InstalledModel>& installed) {
  fail(ErrorKind::kNotFound, "no model named {:.300} is installed{}", name, suggest_installed(name, installed));
}

}  // namespace

std::vector<InstalledModel> StoreListing::models_and_drafters() const {
  std::vector<InstalledModel> all = models;
  all.insert(all.end(), drafters.begin(), drafters.end());
  return all;
}

std::filesystem::path Store::default_home() {
  if (const std::string home = environment_variable("COPPICE_HOME"); !home.empty()) return home;
  if (const std::filesystem::path data = platform::data_folder(); !data.empty()) return data / "coppice";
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
    const Pull job(*this, source, options);
    while (true) {
      const Staging staging(ModelPaths(home_, job.name()));
      const std::string& name = staging.paths().name;
      if (job.name() != name) continue;  // Another process gave the name to another model before we held it.
      job.run(staging);
      return load_installed(home_, name);
    }
  });
}

InstalledModel Store::resolve(const std::string& model, const PullOptions& options) const {
  return with_io_errors([&] {
    for (Meter meter(model, options.on_progress);; std::this_thread::sleep_for(kOtherPullPoll)) {
      auto found = look_up(*this, model, options);
      if (auto* installed = std::get_if<InstalledModel>(&found)) return std::move(*installed);
      const MissingModel& missing = std::get<MissingModel>(found);
      const Pull job(*this, missing.source, missing.options);
      try {
        const Staging staging(ModelPaths(home_, job.unused_name()));
        // Another process may have finished a pull before we held the name.
        if (exists(staging.paths().model) || std::holds_alternative<InstalledModel>(look_up(*this, model, options)))
          continue;
        job.run(staging);
        return load_installed(home_, staging.paths().name);
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::kBusy) throw;
        meter.beat("waiting for another process that is pulling it");
      }
    }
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
          InstalledModel model = load_model_at(path, name);
          (model.info.is_drafter ? listing.drafters : listing.models).push_back(std::move(model));
        } catch (const Error& error) {
          // It may have just been removed, or be the "._NAME" that macOS keeps beside a model.
          if (!is_symlink(path) && !exists(path)) continue;
          if (name.starts_with("._")) continue;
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
    std::filesystem::file_time_type last_time;
    for (const InstalledModel& drafter : list().drafters) {
      if (drafter.info.target != model.source || drafter.info.random_weights != model.random_weights) continue;
      std::error_code removed;
      const auto time = last_write_time(drafter.path, removed);
      if (removed || (last && time <= last_time)) continue;
      last = drafter;
      last_time = time;
    }
    return last;
  });
}

InstalledModel Store::find(const std::string& name) const {
  return with_io_errors([&] {
    const auto full_name = complete_name(name, [&](const std::string& text) { return is_installed(home_, text); });
    if (full_name) return load_installed(home_, *full_name);
    if (has_files(home_, name)) {
      fail(ErrorKind::kNotFound, "{} is not installed: its pull has not finished; pull it again to resume", name);
    }
    const std::vector<InstalledModel> installed = list().models_and_drafters();
    if (auto model = match_installed(installed, name)) return std::move(*model);
    const CatalogueEntry* entry = catalogue_entry(name);
    for (const InstalledModel& model : installed) {
      if ((entry != nullptr ? entry->source : name) == model.info.source || is_folder_at(name, model.info.source))
        return model;
    }
    fail_as_not_installed(name, installed);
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
    if (!full_name) {
      const std::vector<InstalledModel> installed = list().models_and_drafters();
      for (const std::string& other : names_from_hub(name, installed)) {
        if (!full_name) full_name = complete_name(other, present);
      }
      if (!full_name) fail_as_not_installed(name, installed);
    }
    uint64_t freed = 0;
    for (const char* folder : {ModelPaths::kTowerFolder, ModelPaths::kFolder}) {
      const ModelPaths paths(home_, *full_name, folder);
      freed += disk_bytes_of(paths.model) + disk_bytes_of(paths.partial);
      // Taking the lock creates the partial file, which a full disk may refuse; without one there is no pull to stop.
      if (exists(paths.partial)) Staging(paths).clear();
      std::filesystem::remove(paths.model);
    }
    return freed;
  });
}

}  // namespace coppice
