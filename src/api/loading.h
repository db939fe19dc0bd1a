#pragma once

#include "api/local_model.h"
#include "store/store.h"

namespace coppice {

struct LoadOptions {
  EngineOptions engine;
  std::string draft = "auto";  // auto, off, lookup, recycle, mtp, or a small model or trained drafter. It decides the
                               // engine's drafters.
  // Finds a draft model, at that width if one is given, and may pull it.
  std::function<InstalledModel(const std::string&, std::optional<Encoding>)> resolve;
  std::function<void(std::string_view)> log;  // Told where the model runs, and any warning.
};

// The draft models that "auto" tries in turn: one that was trained for this model, then the catalogue's.
std::vector<std::string> automatic_drafters(const InstalledModel& model, const EngineOptions& options);
// Resolves the draft model that loading would, and so may pull it.
void fetch_drafter(const InstalledModel& model, const LoadOptions& options);
// With the chosen draft model if it can be had and fits, as it would be when the model is loaded.
MemoryPlan plan_to_load(const InstalledModel& model, const LoadOptions& options);
// The default draft model only adds speed, so going without it is just a warning.
std::unique_ptr<LocalModel> load_model(const InstalledModel& model, const LoadOptions& options);

// Such as "SmolLM2-135M-Instruct (q4)". Random weights are always marked.
std::string model_label(const InstalledModel& model);

}  // namespace coppice
