#include "engine/placement.h"

#include "base/error.h"
#include "model/model_info.h"

namespace coppice {
namespace {

constexpr int kWindowWorthAGpu = 2048;

// The plan is for the threads in `options`, however many the backend is given.
Placement place_with_threads(const PackedFile& target, const PackedFile* draft, const EngineOptions& options,
                             int threads) {
  const auto place_on = [&](const std::string& device) {
    Placement placement{make_backend(device, threads), {}};
    placement.plan = plan_memory(*placement.backend, target, draft, options);
    return placement;
  };
  if (options.device != "auto") return place_on(options.device);
  std::string remark;
  try {
    if (has_gpu_driver()) {
      Placement placement = place_on("cuda");
      const int window = placement.plan.context;
      if (options.context > 0 || window >= std::min(kWindowWorthAGpu, read_model_info(target).spec.context))
        return placement;
      remark = fmt::format("the GPU has room for a window of only {} tokens", window);
    }
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kInvalidArgument) throw;
    remark = error.what();
  }
  Placement placement = place_on("cpu");
  placement.plan.remark = std::move(remark);
  return placement;
}

}  // namespace

Placement place_model(const PackedFile& target, const PackedFile* draft, const EngineOptions& options) {
  return place_with_threads(target, draft, options, options.threads);
}

MemoryPlan plan_memory(const std::filesystem::path& model, const EngineOptions& options) {
  std::optional<PackedFile> draft;
  if (options.draft_model) draft.emplace(*options.draft_model);
  return place_with_threads(PackedFile(model), draft ? &*draft : nullptr, options, 1).plan;
}

}  // namespace coppice
