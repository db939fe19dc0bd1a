#include "api/sdk/shared_model.h"

#include <limits>
#include <map>
#include <utility>

#include "api/cloud_model.h"
#include "api/sdk/models.h"
#include "api/sdk/per_process.h"
#include "base/error.h"

namespace coppice::sdk {

std::shared_ptr<SharedModel> SharedModel::find(const ModelChoice& choice) {
  // A cloud model costs nothing to hold, and takes its address and key from the environment as it now is.
  if (choice.model.starts_with(CloudModel::kPrefix)) return std::make_shared<SharedModel>(choice);
  struct Held {
    std::mutex mutex;
    std::map<std::string, std::weak_ptr<SharedModel>> models;
  };
  auto& held = per_process<Held>();
  const std::lock_guard lock(held.mutex);
  std::erase_if(held.models, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<SharedModel>& entry = held.models[choice.key];
  std::shared_ptr<SharedModel> model = entry.lock();
  if (!model) entry = model = std::make_shared<SharedModel>(choice);
  return model;
}

SharedModel::SharedModel(ModelChoice choice) : choice_(std::move(choice)) {
  if (choice_.model.starts_with(CloudModel::kPrefix)) model_ = std::make_unique<CloudModel>(choice_.model);
}

ChatModel& SharedModel::load(Stream& stream) {
  const auto check_wanted = [&] {
    if (stream.cancelled()) fail(ErrorKind::kCancelled, "loading {} was cancelled", choice_.model);
  };
  std::unique_lock lock(loading_, std::defer_lock);
  while (!lock.try_lock_for(std::chrono::milliseconds(20))) check_wanted();
  if (model_) return *model_;

  LoadOptions options = choice_.loading;
  // A turn's later rounds must not be refused, and the sessions themselves bound how many can wait.
  options.engine.queue = std::numeric_limits<int>::max();
  options.log = [&](std::string_view line) { stream.post(COPPICE_EVENT_LOG, line); };
  options.resolve = [&](const std::string& source, std::optional<Encoding> quant) {
    PullOptions pulling;
    pulling.quant = quant;
    pulling.on_progress = progress_events(stream);
    InstalledModel installed = Store(choice_.home).resolve(source, pulling);
    check_wanted();
    return installed;
  };
  options.engine.devices();  // One that cannot be used is refused before anything is downloaded.
  std::unique_ptr<ChatModel> loaded = load_model(options.resolve(choice_.model, std::nullopt), options);
  if (!loaded->engine()->info().embedder) loaded->check_can_chat();
  model_ = std::move(loaded);
  return *model_;
}

}  // namespace coppice::sdk
