#include "engine/placement.h"

#include "base/error.h"
#include "model/model_info.h"

namespace coppice {
namespace {

constexpr int kWindowWorthAGpu = 2048;

Placement place_on(const std::string& device, const PackedFile& target, const PackedFile* draft,
                   const EngineOptions& options) {
  Placement placement{make_backend(device, options.threads), {}};
  placement.plan = plan_memory(*placement.backend, target, draft, options);
  return placement;
}

}  // namespace

Placement place_model(const PackedFile& target, const PackedFile* draft, const EngineOptions& options) {
  if (options.device != "auto") return place_on(options.device, target, draft, options);
  std::string remark;
  try {
    if (has_gpu_driver()) {
      Placement placement = place_on("cuda", target, draft, options);
      const int window = placement.plan.context;
      if (options.context > 0 || window >= std::min(kWindowWorthAGpu, read_model_info(target).spec.context))
        return placement;
      remark = fmt::format("the GPU has room for a window of only {} tokens", window);
    }
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kInvalidArgument) throw;
    remark = error.what();
  }
  Placement placement = place_on("cpu", target, draft, options);
  placement.plan.remark = std::move(remark);
  return placement;
}

MemoryPlan plan_memory(const std::filesystem::path& model, const EngineOptions& options) {
  std::optional<PackedFile> draft;
  if (options.draft_model) draft.emplace(*options.draft_model);
  EngineOptions idle = options;
  idle.threads = 1;
  return place_model(PackedFile(model), draft ? &*draft : nullptr, idle).plan;
}

}  // namespace coppice
