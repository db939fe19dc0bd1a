#include "cli/models.h"

#include <nlohmann/json.hpp>

#include "api/cloud_model.h"
#include "cli/progress_line.h"
#include "cli/terminal.h"

namespace coppice::cli {

InstalledModel resolve_model(const std::string& model, std::optional<Encoding> quant) {
  ProgressLine progress("Pulling");
  PullOptions options;
  options.quant = quant;
  options.on_progress = progress.callback();
  return Store().resolve(model, options);
}

Json model_json(const InstalledModel& model) {
  Json json;
  json["model"] = model.name;
  json["quant"] = to_string(model.info.quant);
  json["random_weights"] = model.info.random_weights;
  return json;
}

Json memory_plan_json(const MemoryPlan& plan) {
  Json json;
  json["on_gpu"] = plan.on_gpu;
  if (plan.on_gpu) json["host_experts"] = plan.host_experts;
  json["budget"] = plan.budget;
  json["context"] = plan.context;
  json["program"] = plan.program;
  json["weights"] = plan.weights;
  json["drafter"] = plan.drafter;
  json["state"] = plan.state;
  json["scratch"] = plan.scratch;
  json["experts"] = plan.experts;
  json["streams"] = plan.streams;
  json["expert_count"] = plan.expert_count;
  json["slots"] = plan.slots;
  json["slots_at_start"] = plan.slots_at_start;
  return json;
}

LoadOptions load_options(const EngineOptions& engine, const std::string& draft) {
  return {engine, draft, resolve_model, note};
}

OpenedModel open_model(const std::string& model, const Options& options) {
  if (model.starts_with(CloudModel::kPrefix)) {
    auto cloud = std::make_unique<CloudModel>(model);
    note("Messages go to " + cloud->url());
    return {std::move(cloud), std::nullopt};
  }
  InstalledModel installed = resolve_model(model);
  return {load_model(installed, load_options(options.engine, options.draft)), std::move(installed)};
}

}  // namespace coppice::cli
