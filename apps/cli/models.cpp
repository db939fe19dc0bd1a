#include "cli/models.h"

#include <nlohmann/json.hpp>

#include "api/cloud_model.h"
#include "cli/progress_line.h"
#include "cli/settings.h"
#include "cli/terminal.h"
#include "text/chat_pictures.h"

namespace coppice::cli {
namespace {

Json pool_json(const PoolPlan& pool) {
  return {{"device", pool.device.id}, {"layers", pool.layers.size()}, {"budget", pool.budget},
          {"program", pool.program},  {"weights", pool.weights},      {"drafter", pool.drafter},
          {"state", pool.state},      {"scratch", pool.scratch},      {"experts", pool.experts}};
}

}  // namespace

InstalledModel resolve_model(const std::string& model, std::optional<Encoding> quant) {
  ProgressLine progress("Pulling");
  PullOptions options;
  options.quant = quant;
  options.on_progress = progress.callback();
  return Store().resolve(model, options);
}

void fetch_tower(ChatModel& model, const ChatRequest& request) {
  if (has_pictures(request.messages)) model.fetch_tower(request, ProgressLine("Pulling").callback());
}

Json read_pictures(const std::vector<std::string>& paths) {
  Json parts = Json::array();
  for (const std::string& path : paths) parts.push_back(picture_part_of_path(path));
  return parts;
}

Json model_json(const InstalledModel& model) {
  Json json;
  json["model"] = model.name;
  json["quant"] = to_string(model.info.quant);
  json["random_weights"] = model.info.random_weights;
  return json;
}

Json memory_plan_json(const MemoryPlan& plan) {
  Json json = pool_json(plan);
  json["on_gpu"] = plan.on_gpu();
  if (plan.on_gpu()) json["host_experts"] = plan.host_experts;
  if (plan.host_part) json["host_part"] = pool_json(*plan.host_part);
  json["context"] = plan.context;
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
    if (!options.quiet) note("Messages go to " + cloud->url());
    return {std::move(cloud), std::nullopt, with_cloud_settings(options, model)};
  }
  InstalledModel installed = resolve_model(model);
  check_writes_text(installed.info);
  Options own = with_settings(options, installed);
  LoadOptions loading = load_options(own.engine, own.draft);
  loading.log = [quiet = options.quiet](std::string_view line) {
    if (!quiet || line.starts_with("warning: ")) note(line);
  };
  std::unique_ptr<ChatModel> loaded = load_model(installed, loading);
  installed.info.chat_template = loaded->engine()->info().chat_template;  // A flag may have replaced it.
  return {std::move(loaded), std::move(installed), std::move(own)};
}

}  // namespace coppice::cli
