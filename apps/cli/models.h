#pragma once

#include <memory>
#include <string>

#include "base/json.h"
#include "cli/options.h"
#include "store/store.h"

namespace coppice::cli {

// What a newcomer is offered.
constexpr const char* kStarterModel = "smollm2:1.7b";

// Finds a MODEL in the store, pulling it with a progress line if it is not there.
InstalledModel resolve_model(const std::string& model, std::optional<Encoding> quant = std::nullopt);

// Such as "SmolLM2-135M-Instruct (q4)". Random weights are always marked.
std::string model_label(const InstalledModel& model);
// The start of a command's JSON: model, quant and random_weights.
Json model_json(const InstalledModel& model);
Json memory_plan_json(const MemoryPlan& plan);

// Loads the model with the drafters that `draft` names, and says on stderr where it runs.
std::unique_ptr<Engine> load_engine(const InstalledModel& model, EngineOptions options, const std::string& draft);

}  // namespace coppice::cli
