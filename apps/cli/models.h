#pragma once

#include <memory>
#include <string>

#include "api/loading.h"
#include "base/json.h"
#include "cli/options.h"
#include "store/store.h"

namespace coppice::cli {

// What a newcomer is offered.
constexpr const char* kStarterModel = "smollm2:1.7b";

// Finds a MODEL in the store, pulling it with a progress line if it is not there.
InstalledModel resolve_model(const std::string& model, std::optional<Encoding> quant = std::nullopt);

// Fetches the model's vision tower with a progress line, if the request needs that.
void fetch_tower(ChatModel& model, const ChatRequest& request);
// The parts of the pictures that --image names.
Json read_pictures(const std::vector<std::string>& paths);

// The start of a command's JSON: model, quant and random_weights.
Json model_json(const InstalledModel& model);
Json memory_plan_json(const MemoryPlan& plan);

// Loading pulls any draft model with a progress line, and says on stderr where the model runs.
LoadOptions load_options(const EngineOptions& engine, const std::string& draft);

// The MODEL of a command that also takes a cloud model.
struct OpenedModel {
  std::unique_ptr<ChatModel> model;
  std::optional<InstalledModel> installed;
  Options options;  // With the settings file's defaults for this model.
};
OpenedModel open_model(const std::string& model, const Options& options);

}  // namespace coppice::cli
