#include "api/tower_loader.h"

#include "base/error.h"
#include "store/meter.h"
#include "store/towers.h"
#include "vision/tower.h"

namespace coppice {

bool takes_pictures(const ModelInfo& model, const EngineOptions& options) {
  return options.tower != "off" && may_have_tower(model);
}

TowerLoader::TowerLoader(InstalledModel model, const EngineOptions& options, bool keeps_page_cache)
    : model_(std::move(model)),
      source_(options.tower),
      most_tokens_(options.image_tokens),
      is_possible_(takes_pictures(model_.info, options)),
      keeps_page_cache_(keeps_page_cache) {}

std::shared_ptr<const Tower> TowerLoader::get(bool tries_again, const ProgressCallback& on_progress) {
  if (source_ == "off") fail(ErrorKind::kUnsupported, "{} takes text only, since its tower is turned off", model_.name);
  std::unique_lock lock(mutex_, std::defer_lock);
  for (Meter meter(model_.name, on_progress); !lock.try_lock_for(std::chrono::milliseconds(100));)
    meter.beat("waiting for its vision tower");
  if (tower_) return tower_;
  if (failure_ && !tries_again && !installed_tower(model_)) std::rethrow_exception(failure_);
  try {
    return tower_ = std::make_shared<Tower>(resolve_tower(model_, source_ == "auto" ? "" : source_, on_progress),
                                            keeps_page_cache_);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kCancelled) failure_ = std::current_exception();
    throw;
  }
}

}  // namespace coppice
