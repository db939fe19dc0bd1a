#include "api/loading.h"

#include "backend/gpu.h"
#include "base/error.h"
#include "base/numbers.h"

namespace coppice {
namespace {

constexpr uint64_t kSlotsPerDrafter = 8;  // While experts stream, a default drafter may cost one slot in this many.

bool may_use_gpu(const EngineOptions& options) {
  return options.device == "cuda" || (options.device == "auto" && has_gpu_driver());
}

struct Drafting {
  EngineOptions settings;
  std::string label;  // Of the draft model; empty if there is none.
};

Drafting without_draft_model(const LoadOptions& options) {
  EngineOptions settings = options.engine;
  settings.lookup = options.draft != "off" && options.draft != "recycle";
  settings.recycle = options.draft != "off" && options.draft != "lookup";
  settings.mtp = false;
  return {settings, {}};
}

// Two models of the catalogue may have one shape, and a published drafter does not say which it is for.
void check_pairing(const ModelInfo& drafter, const ModelInfo& model) {
  const std::string target = catalogue_target_of(drafter.source);
  if (target.empty() || !drafter.target.empty() || target == model.source) return;
  if (catalogue_entry_from(model.source) == nullptr) return;
  fail(ErrorKind::kInvalidArgument, "{} cannot draft for {}: it was made for {}", drafter.source, model.source, target);
}

Drafting chosen_drafting(const InstalledModel& model, const LoadOptions& options) {
  Drafting drafting = without_draft_model(options);
  const bool automatic = options.draft == "auto";
  const std::string name = automatic ? automatic_drafter(model, options.engine) : options.draft;
  if (name.empty() || name == "off" || name == "lookup" || name == "recycle") return drafting;
  if (name == "mtp") {
    if (!model.info.drafter) fail(ErrorKind::kInvalidArgument, "--draft mtp: {} has no MTP head", model.name);
    drafting.settings.mtp = true;
    drafting.label = "its MTP head";
  } else {
    const auto source = automatic ? default_drafter(model.info, may_use_gpu(options.engine)) : std::nullopt;
    const InstalledModel drafter =
        options.resolve(name, source && source->source == name ? std::optional(source->quant) : std::nullopt);
    check_pairing(drafter.info, model.info);
    drafting.settings.draft_model = drafter.path;
    drafting.label = model_label(drafter);
  }
  if (!automatic || !model.info.spec.has_experts()) return drafting;
  if (const MemoryPlan plan = plan_memory(model.path, drafting.settings);
      plan.streams && plan.drafter * kSlotsPerDrafter > plan.experts) {
    fail(ErrorKind::kOutOfMemory, "its {} are better spent on streamed experts", format_size(plan.drafter));
  }
  return drafting;
}

std::unique_ptr<LocalModel> start_model(const InstalledModel& model, const LoadOptions& options,
                                        const Drafting& drafting) {
  const EngineOptions& settings = drafting.settings;
  auto loaded = std::make_unique<LocalModel>(model.path, settings);
  const Engine& engine = *loaded->engine();
  if (const std::string& remark = engine.memory_plan().remark; !remark.empty()) options.log("Using the CPU: " + remark);
  options.log(fmt::format("{} on {}, window of {} tokens{}", model_label(model), engine.device(), engine.context(),
                          drafting.label.empty() ? "" : ", drafts from " + drafting.label));
  if (const MemoryPlan& plan = engine.memory_plan(); plan.streams) {
    options.log(fmt::format("Experts stream {}: {} holds {} of {} at first{}", plan.on_gpu ? "to the GPU" : "from disk",
                            format_size(plan.budget), plan.slots_at_start, plan.expert_count,
                            settings.skip_below > 0 ? "; light ones are skipped, which is lossy" : ""));
  }
  return loaded;
}

}  // namespace

std::string automatic_drafter(const InstalledModel& model, const EngineOptions& options) {
  if (model.info.is_drafter) return {};
  if (const auto own = Store(model.path.parent_path().parent_path()).drafter_for(model.info)) return own->name;
  if (const auto source = default_drafter(model.info, may_use_gpu(options))) return source->source;
  return model.info.drafter ? "mtp" : "";
}

void fetch_drafter(const InstalledModel& model, const LoadOptions& options) { chosen_drafting(model, options); }

MemoryPlan plan_to_load(const InstalledModel& model, const LoadOptions& options) {
  try {
    return plan_memory(model.path, chosen_drafting(model, options).settings);
  } catch (const Error&) {
    return plan_memory(model.path, without_draft_model(options).settings);
  }
}

std::unique_ptr<LocalModel> load_model(const InstalledModel& model, const LoadOptions& options) {
  try {
    return start_model(model, options, chosen_drafting(model, options));
  } catch (const Error& error) {
    const std::string name = options.draft == "auto" ? automatic_drafter(model, options.engine) : "";
    if (name.empty() || error.kind() == ErrorKind::kCancelled) throw;
    std::unique_ptr<LocalModel> loaded;
    try {
      LoadOptions own_head = options;
      own_head.draft = "mtp";
      if (name != "mtp" && model.info.drafter) loaded = start_model(model, options, chosen_drafting(model, own_head));
    } catch (const Error&) {  // If the model itself is at fault, the next attempt says so.
    }
    if (!loaded) loaded = start_model(model, options, without_draft_model(options));
    options.log(fmt::format("warning: going on without the {}: {}", name == "mtp" ? "MTP head" : "draft model " + name,
                            error.what()));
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
