#include "api/loading.h"

#include "base/error.h"
#include "base/numbers.h"

namespace coppice {
namespace {

std::unique_ptr<LocalModel> start_model(const InstalledModel& model, const LoadOptions& options,
                                        const std::optional<InstalledModel>& drafter) {
  EngineOptions settings = options.engine;
  settings.lookup = options.draft != "off" && options.draft != "recycle";
  settings.recycle = options.draft != "off" && options.draft != "lookup";
  if (drafter) settings.draft_model = drafter->path;
  auto loaded = std::make_unique<LocalModel>(model.path, settings);
  const Engine& engine = *loaded->engine();
  if (const std::string& remark = engine.memory_plan().remark; !remark.empty()) options.log("Using the CPU: " + remark);
  options.log(fmt::format("{} on {}, window of {} tokens{}", model_label(model), engine.device(), engine.context(),
                          drafter ? ", drafts from " + model_label(*drafter) : ""));
  if (const MemoryPlan& plan = engine.memory_plan(); plan.streams) {
    options.log(fmt::format("Experts stream {}: {} holds {} of {} at first{}", plan.on_gpu ? "to the GPU" : "from disk",
                            format_size(plan.budget), plan.slots_at_start, plan.expert_count,
                            settings.skip_below > 0 ? "; light ones are skipped, which is lossy" : ""));
  }
  return loaded;
}

}  // namespace

std::optional<InstalledModel> chosen_drafter(const InstalledModel& model, const LoadOptions& options) {
  const std::string& draft = options.draft;
  if (draft == "off" || draft == "lookup" || draft == "recycle") return std::nullopt;
  if (draft != "auto") return options.resolve(draft, std::nullopt);
  const std::optional<DrafterSource> source = default_drafter(model.info);
  return source ? std::optional(options.resolve(source->source, source->quant)) : std::nullopt;
}

MemoryPlan plan_to_load(const InstalledModel& model, const LoadOptions& options) {
  try {
    EngineOptions drafting = options.engine;
    if (const auto drafter = chosen_drafter(model, options)) drafting.draft_model = drafter->path;
    return plan_memory(model.path, drafting);
  } catch (const Error&) {
    return plan_memory(model.path, options.engine);
  }
}

std::unique_ptr<LocalModel> load_model(const InstalledModel& model, const LoadOptions& options) {
  try {
    return start_model(model, options, chosen_drafter(model, options));
  } catch (const Error& error) {
    const std::optional<DrafterSource> source = default_drafter(model.info);
    if (options.draft != "auto" || !source || error.kind() == ErrorKind::kCancelled) throw;
    auto loaded = start_model(model, options, std::nullopt);
    options.log(fmt::format("warning: going on without the draft model {}: {}", source->source, error.what()));
    return loaded;
  }
}

std::string model_label(const InstalledModel& model) {
  return fmt::format("{} ({}{})", model.name, to_string(model.info.quant),
                     model.info.random_weights           ? ", random weights"
                     : model.info.calibration_tokens > 0 ? ", calibrated"
                                                         : "");
}

}  // namespace coppice
