#include "api/loading.h"

#include "base/error.h"
#include "base/numbers.h"
#include "calibration/linear_algebra.h"
#include "store/lookup.h"
#include "store/towers.h"

namespace coppice {
namespace {

// Of the room for streamed experts, or of a GPU that has only some layers, a default drafter may take one part in this
// many.
constexpr uint64_t kDrafterShare = 8;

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
  if (target.empty() || !drafter.target.empty()) return;
  const CatalogueEntry* entry = catalogue_entry_of(model);
  if (entry == nullptr || entry->source == target) return;
  fail(ErrorKind::kInvalidArgument, "{} cannot draft for {}: it was made for {}", drafter.source, model.source, target);
}

std::string own_drafter_label(const ModelInfo& model) {
  const DrafterSpec& drafter = model.drafter.value();
  return drafter.is_dflash() ? drafter.kind() : "MTP head";
}

std::optional<MemoryPlan> plan_without_drafter(const InstalledModel& model, EngineOptions options) {
  options.draft_model.reset();
  options.mtp = false;
  try {
    return plan_memory(model.path, options);
  } catch (const Error&) {  // Loading it says why.
    return std::nullopt;
  }
}

// On a GPU, its many thin layers take nearly as long as a large model's.
bool gains_from_general_drafter(const ModelInfo& model, const MemoryPlan& plan) {
  constexpr uint64_t kLeastTokenBytes = 900'000'000;  // About ten times its own.
  const RoutedSpec& routed = model.spec.layers.back().routed;
  const uint64_t experts =
      plan.slots == 0 ? 0 : plan.experts / plan.slots * plan.expert_count * routed.active / std::max(routed.experts, 1);
  const uint64_t weights = plan.weights + (plan.host_part ? plan.host_part->weights : 0);
  return !model.random_weights && !plan.is_all_on_gpu() && weights + experts >= kLeastTokenBytes;
}

// Throws if a drafter that nobody asked for would cost more than it gains.
void check_worth_its_memory(const InstalledModel& model, const EngineOptions& settings) {
  const MemoryPlan plan = plan_memory(model.path, settings);
  const std::string size = format_size(plan.drafter);
  // It is the slots at the start that count: beside the longest window that fits, next to none are left.
  if (plan.streams && plan.drafter * kDrafterShare > plan.experts / plan.slots * plan.slots_at_start) {
    fail(ErrorKind::kOutOfMemory, "its {} are better spent on streamed experts", size);
  }
  if (plan.is_all_on_gpu() || (!plan.on_gpu() && plan.remark.empty())) return;
  const std::optional<MemoryPlan> alone = plan_without_drafter(model, settings);
  if (!alone || !alone->on_gpu()) return;
  if (alone->is_all_on_gpu() || !plan.on_gpu() || plan.drafter * kDrafterShare > plan.budget) {
    fail(ErrorKind::kOutOfMemory, "it would push the model's layers off the GPU{}",
         plan.remark.empty() ? "" : ": " + plan.remark);
  }
}

Drafting drafting_with(const std::string& name, const InstalledModel& model, const LoadOptions& options) {
  Drafting drafting = without_draft_model(options);
  if (name == "off" || name == "lookup" || name == "recycle") return drafting;
  const bool automatic = options.draft == "auto";
  if (name == kOwnHead) {
    if (!model.info.drafter) fail(ErrorKind::kInvalidArgument, "--draft mtp: {} has no MTP head", model.name);
    drafting.settings.mtp = true;
    drafting.label = "its " + own_drafter_label(model.info);
  } else {
    const bool from_catalogue = automatic && catalogue_entry_from(name) != nullptr;
    const InstalledModel drafter = options.resolve(name, from_catalogue ? std::optional(Encoding::kQ4) : std::nullopt);
    check_pairing(drafter.info, model.info);
    drafting.settings.draft_model = drafter.path;
    drafting.label = model_label(drafter);
  }
  if (automatic) check_worth_its_memory(model, drafting.settings);
  return drafting;
}

std::unique_ptr<LocalModel> start_model(const InstalledModel& model, const LoadOptions& options,
                                        const Drafting& drafting) {
  EngineOptions settings = drafting.settings;
  settings.home = Store::of(model).home();
  auto loaded = std::make_unique<LocalModel>(model, settings);
  const Engine& engine = *loaded->engine();
  if (const std::string& remark = engine.memory_plan().remark; !remark.empty()) options.log("Using the CPU: " + remark);
  options.log(fmt::format("{} on {}, window of {} tokens{}", model_label(model), engine.device(), engine.context(),
                          drafting.label.empty() ? "" : ", drafts from " + drafting.label));
  if (const MemoryPlan& plan = engine.memory_plan(); plan.streams) {
    options.log(fmt::format("Experts stream {}: {} holds {} of {} at first{}",
                            !plan.device.unified ? "to the GPU" : "from disk", format_size(plan.budget),
                            plan.slots_at_start, plan.expert_count,
                            settings.skip_below > 0 ? "; light ones are skipped, which is lossy" : ""));
  }
  return loaded;
}

// Does `work` with the chosen draft model. For "auto" that is the first with which it succeeds, or none; `warn` is then
// told why the one before would not do.
template <class Work>
auto with_drafter(const InstalledModel& model, const LoadOptions& options,
                  const std::function<void(std::string_view)>& warn, const Work& work) {
  if (model.info.embedder) return work(without_draft_model(options));
  if (options.draft != "auto") return work(drafting_with(options.draft, model, options));
  std::string warning;
  const auto attempt = [&](const Drafting& drafting) {
    auto result = work(drafting);
    if (warn && !warning.empty()) warn(warning);
    return result;
  };
  for (const std::string& name : automatic_drafters(model, options.engine)) {
    try {
      return attempt(drafting_with(name, model, options));
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kCancelled) throw;
      warning = fmt::format("warning: going on without the {}: {}",
                            name == kOwnHead ? own_drafter_label(model.info) : "draft model " + name, error.what());
    }
  }
  return attempt(without_draft_model(options));
}

}  // namespace

std::vector<std::string> automatic_drafters(const InstalledModel& model, const EngineOptions& options) {
  if (model.info.is_drafter || model.info.embedder) return {};
  const std::optional<MemoryPlan> alone = plan_without_drafter(model, options);
  std::vector<std::string> names = default_drafters(model.info, alone && alone->is_all_on_gpu());
  if (names.empty() && alone && gains_from_general_drafter(model.info, *alone)) names = general_drafters();
  std::erase_if(names, [&](const std::string& name) {
    return name.ends_with(kCalibratedSuffix) && !is_installed(Store::of(model).home(), name) && !has_linear_algebra();
  });
  if (const auto own = Store::of(model).drafter_for(model.info)) names.insert(names.begin(), own->name);
  return names;
}

void fetch_drafter(const InstalledModel& model, const LoadOptions& options) {
  with_drafter(model, options, options.log, [](const Drafting& drafting) { return drafting; });
}

MemoryPlan plan_to_load(const InstalledModel& model, const LoadOptions& options) {
  return with_drafter(model, options, {},
                      [&](const Drafting& drafting) { return plan_memory(model.path, drafting.settings); });
}

std::unique_ptr<LocalModel> load_model(const InstalledModel& model, const LoadOptions& options) {
  // One that was named is checked now, rather than at the first picture.
  if (const std::string& tower = options.engine.tower; tower != "auto" && tower != "off" && !model.info.embedder)
    resolve_tower(model, tower, {});
  const auto load = [&](const LoadOptions& chosen) {
    return with_drafter(model, chosen, chosen.log,
                        [&](const Drafting& drafting) { return start_model(model, chosen, drafting); });
  };
  try {
    return load(options);
  } catch (const Error& error) {
    // A driver may refuse what it seemed to have, such as memory to pin.
    if (error.kind() != ErrorKind::kOutOfMemory && error.kind() != ErrorKind::kIo) throw;
    LoadOptions on_host = options;
    const Devices devices = options.engine.devices();
    const std::optional<MemoryPlan> plan = plan_without_drafter(model, options.engine);
    if (devices.gpu_was_asked_for || !plan || !plan->on_gpu()) throw;
    on_host.engine.found_devices = Devices{.host = devices.host, .problem = error.what()};
    return load(on_host);
  }
}

std::string model_label(const InstalledModel& model) {
  return fmt::format("{} ({}{})", model.name, to_string(model.info.quant),
                     model.info.random_weights           ? ", random weights"
                     : model.info.calibration_tokens > 0 ? ", calibrated"
                                                         : "");
}

}  // namespace coppice
