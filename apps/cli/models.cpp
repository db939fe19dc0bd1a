#include "cli/models.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/numbers.h"
#include "cli/progress_line.h"
#include "cli/terminal.h"

namespace coppice::cli {
namespace {

std::unique_ptr<Engine> start_engine(const InstalledModel& model, EngineOptions options,
                                     const std::optional<InstalledModel>& drafter) {
  if (drafter) options.draft_model = drafter->path;
  auto engine = std::make_unique<Engine>(model.path, options);
  note(fmt::format("{} on {}, window of {} tokens{}", model_label(model), engine->device(), engine->context(),
                   drafter ? ", drafts from " + model_label(*drafter) : ""));
  if (const MemoryPlan& plan = engine->memory_plan(); plan.streams) {
    note(fmt::format("Experts stream from disk: {} holds {} of {} at first{}", format_size(plan.budget),
                     plan.slots_at_start, plan.expert_count,
                     options.skip_below > 0 ? "; light ones are skipped, which is lossy" : ""));
  }
  return engine;
}

// The default draft model only adds speed, so the reply never depends on having it.
std::unique_ptr<Engine> start_with_default_drafter(const InstalledModel& model, const EngineOptions& options) {
  const std::optional<DrafterSource> source = default_drafter(model.info);
  if (!source) return start_engine(model, options, std::nullopt);
  try {
    return start_engine(model, options, resolve_model(source->source, source->quant));
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kCancelled) throw;
    auto engine = start_engine(model, options, std::nullopt);
    note(fmt::format("warning: going on without the draft model {}: {}", source->source, error.what()));
    return engine;
  }
}

}  // namespace

InstalledModel resolve_model(const std::string& model, std::optional<Encoding> quant) {
  ProgressLine progress("Pulling");
  PullOptions options;
  options.quant = quant;
  options.on_progress = progress.callback();
  return Store().resolve(model, options);
}

std::string model_label(const InstalledModel& model) {
  return fmt::format("{} ({}{})", model.name, to_string(model.info.quant),
                     model.info.random_weights           ? ", random weights"
                     : model.info.calibration_tokens > 0 ? ", calibrated"
                                                         : "");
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

std::unique_ptr<Engine> load_engine(const InstalledModel& model, EngineOptions options, const std::string& draft) {
  options.lookup = draft != "off" && draft != "recycle";
  options.recycle = draft != "off" && draft != "lookup";
  if (!options.lookup || !options.recycle) return start_engine(model, options, std::nullopt);
  if (draft == "auto") return start_with_default_drafter(model, options);
  return start_engine(model, options, resolve_model(draft));
}

}  // namespace coppice::cli
