#include "store/towers.h"

#include <thread>

#include "base/error.h"
#include "format/checksum.h"
#include "store/folder_source.h"
#include "store/hub/hub_source.h"
#include "store/install.h"
#include "store/lookup.h"

namespace coppice {
namespace {

constexpr std::chrono::milliseconds kOtherFetchPoll{100};

ModelPaths tower_paths(const InstalledModel& model) {
  return {Store::of(model).home(), model.name, ModelPaths::kTowerFolder};
}

// A model that is pulled again may be another.
std::string mark_of(const InstalledModel& model) {
  return fmt::format("{} {:016x}", model.info.source, checksum(PackedFile(model.path).read(kStampEntry)));
}

// The start of the family's name of the tower that such a model takes, or nothing.
std::string_view tower_family_of(const ModelInfo& model) {
  for (const std::string_view family : {"gemma4", "qwen3_5"}) {
    if (model.family.starts_with(family) && !model.is_drafter) return family;
  }
  // In a GGUF file, SmolVLM is a plain Llama.
  const bool is_smolvlm =
      model.family == "idefics3" || model.family == "smolvlm" ||
      (model.family == "llama" && model.chat_template.find("<end_of_utterance>") != std::string::npos);
  return is_smolvlm ? "idefics3" : "";
}

void check_tower_fits(const ModelInfo& tower, const InstalledModel& model) {
  const std::string family = tower.family == "smolvlm" ? "idefics3" : tower.family;
  const int width = tower.tower.value().out_width;
  if (family.starts_with(tower_family_of(model.info)) && width == model.info.spec.width) return;
  fail(ErrorKind::kInvalidArgument,
       "the vision tower of {} is for a {} model of width {}, but {} is a {} model of width {}", tower.source,
       tower.family, width, model.name, model.info.family, model.info.spec.width);
}

void install_tower(const InstalledModel& model, const SourceName& from, const Staging& staging, Meter& meter) {
  const Heartbeat heartbeat = [&meter](std::string_view waiting) { meter.beat(waiting); };
  InstallRequest request;
  request.tower_of = model.info;
  request.tower_mark = mark_of(model);
  request.admit = [&](const ModelOutline& outline) { check_tower_fits(outline.info, model); };
  request.open_source = [&] {
    if (!from.is_folder)
      return open_hub_source(from.location, from.revision.empty() ? "main" : from.revision, heartbeat);
    if (!std::filesystem::exists(from.location)) fail(ErrorKind::kNotFound, "{} is no longer there", from.location);
    return open_folder_source(from.location, heartbeat);
  };
  install(request, staging, meter);
}

void install_own_tower(const InstalledModel& model, const Staging& staging, Meter& meter) {
  const ModelInfo& info = model.info;
  const CatalogueEntry* entry = catalogue_entry_of(info);
  try {
    install_tower(model, {std::filesystem::path(info.source).is_absolute(), info.source, info.revision, {}}, staging,
                  meter);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kNotFound && error.kind() != ErrorKind::kInvalidArgument) throw;
    if (entry != nullptr && entry->source != info.source)
      return install_tower(model, {false, entry->source, {}, {}}, staging, meter);
    fail(ErrorKind::kUnsupported,
         "{0} has no vision tower to read pictures with: {1}. Give it one with `coppice pull {0} --tower SOURCE`",
         model.name, error.what());
  }
}

}  // namespace

bool may_have_tower(const ModelInfo& model) { return !tower_family_of(model).empty(); }

std::optional<std::filesystem::path> installed_tower(const InstalledModel& model) {
  const std::filesystem::path path = tower_paths(model).model;
  try {
    if (load_model_at(path, model.name).info.target == mark_of(model)) return path;
  } catch (const Error&) {  // Missing or damaged, and so to be fetched.
  }
  return std::nullopt;
}

std::filesystem::path resolve_tower(const InstalledModel& model, const std::string& source,
                                    const ProgressCallback& on_progress) try {
  if (!may_have_tower(model.info))
    fail(ErrorKind::kUnsupported, "{} takes text only: pictures need a model such as Gemma 4, Qwen3.5 or SmolVLM",
         model.name);
  const std::optional<SourceName> from = source.empty() ? std::nullopt : std::optional(parse_source_name(source));
  const auto is_current = [&](const std::filesystem::path& path) {
    if (!from) return true;
    return load_model_at(path, model.name).info.source == from->location &&
           (!from->is_folder || PackedFile(path).read(kStampEntry) == folder_stamp(from->location));
  };
  for (Meter meter("the vision tower of " + model.name, on_progress);; std::this_thread::sleep_for(kOtherFetchPoll)) {
    if (const auto path = installed_tower(model); path && is_current(*path)) return *path;
    try {
      const Staging staging(tower_paths(model));
      from ? install_tower(model, *from, staging, meter) : install_own_tower(model, staging, meter);
      return staging.paths().model;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kBusy) throw;
      meter.beat("waiting for another process that is pulling it");
    }
  }
} catch (const std::filesystem::filesystem_error& error) {
  fail(ErrorKind::kIo, "cannot use {}: {}", error.path1().string(), error.code().message());
}

}  // namespace coppice
