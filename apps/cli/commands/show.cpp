#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/models.h"
#include "cli/numbers.h"
#include "cli/terminal.h"
#include "store/towers.h"

namespace coppice::cli {
namespace {

Json description_json(const InstalledModel& model, const EngineOptions& options) {
  const ModelInfo& info = model.info;
  Json json = model_json(model);
  json["source"] = info.source;
  if (!info.revision.empty()) json["revision"] = info.revision;
  json["path"] = model.path.string();
  json["bytes"] = model.bytes;
  if (info.calibration_tokens > 0) json["calibration_tokens"] = info.calibration_tokens;
  json["family"] = info.family;
  json["layers"] = info.spec.layers.size();
  json["width"] = info.spec.width;
  json["vocabulary"] = info.spec.vocab;
  if (info.drafter) json["drafter"] = info.drafter->kind();
  if (!info.target.empty()) json["target"] = info.target;
  if (info.is_drafter) return json;
  json["context"] = info.spec.context;
  json["kind"] = info.kind();
  if (info.embedder) return json;
  if (may_have_tower(info)) json["tower"] = installed_tower(model) ? "installed" : "not yet fetched";
  json["chat_template"] = !info.chat_template.empty();
  json["stop_ids"] = info.stop_ids;
  json["sampling"] = sampling_to_json(with_defaults({}, info.sampling, info.conventions, false));
  const Json thinking = sampling_to_json(with_defaults({}, info.sampling, info.conventions, true));
  if (thinking != json["sampling"]) json["when_thinking"] = thinking;
  if (const auto drafters = automatic_drafters(model, options); !drafters.empty())
    json["draft_model"] = drafters.front();
  return json;
}

void print_size(const char* name, uint64_t bytes, const std::string& remark = {}) {
  if (bytes > 0) print(fmt::format("  {:<18} {:>10}{}\n", name, format_size(bytes), remark));
}

void print_pool(const PoolPlan& pool, const MemoryPlan& plan) {
  const std::string layers = plan.host_part ? fmt::format(" {} of {} layers", pool.layers.size(), plan.layers.end) : "";
  print(fmt::format("In {} of {}memory,{} with a window of {} tokens filled:\n", format_size(pool.budget),
                    pool.device.unified ? "" : "GPU ", layers, plan.context));
  print_size("program", pool.program);
  print_size("weights", pool.weights);
  print_size("draft model", pool.drafter);
  print_size("KV and state", pool.state);
  print_size("scratch", pool.scratch);
  print_size("experts", pool.experts,
             plan.streams ? fmt::format("  {} of {}, and {} while the text is short; the rest stream from disk",
                                        plan.slots, plan.expert_count, plan.slots_at_start)
                          : "");
  print_size("total", pool.total());
}

void print_memory_plan(const MemoryPlan& plan) {
  print_pool(plan, plan);
  print_size("experts in RAM", plan.host_experts);
  if (plan.host_part) print_pool(*plan.host_part, plan);
  if (!plan.remark.empty()) note("The GPU is not used: " + plan.remark);
}

}  // namespace

void show_command(const Options& options) {
  const InstalledModel model = Store().find(options.model);
  Json description = description_json(model, options.engine);
  std::optional<MemoryPlan> plan;
  try {
    LoadOptions loading = load_options(options.engine, options.draft);
    loading.resolve = [](const std::string& name, std::optional<Encoding> /*quant*/) { return Store().find(name); };
    if (!model.info.is_drafter) plan = plan_to_load(model, loading);
  } catch (const Error& error) {
    // A model that does not fit just now can still be described, unless its plan was asked for.
    if (error.kind() != ErrorKind::kOutOfMemory || options.engine.memory > 0 || options.engine.context > 0) throw;
    note(error.what());
  }
  if (options.json) {
    if (plan) description["memory_plan"] = memory_plan_json(*plan);
    return print_json(description);
  }

  print(model_label(model) + "\n");
  for (const char* in_label : {"model", "quant", "random_weights"}) description.erase(in_label);
  description["bytes"] = fmt::format("{} ({})", model.bytes, format_size(model.bytes));
  for (const auto& [key, value] : description.items()) {
    std::string name = key;
    std::replace(name.begin(), name.end(), '_', ' ');
    print(fmt::format("  {:<18} {}\n", name, value.is_string() ? value.get<std::string>() : value.dump()));
  }
  if (plan) print_memory_plan(*plan);
}

}  // namespace coppice::cli
