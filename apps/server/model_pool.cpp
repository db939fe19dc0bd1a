#include "server/model_pool.h"

#include <thread>

#include "backend/gpu.h"
#include "base/error.h"
#include "base/system.h"

namespace coppice::server {
namespace {

constexpr std::chrono::milliseconds kPoolPoll(20);
constexpr uint64_t kPoolCacheShare = 8;  // A model takes one part in this many of the memory for more texts, if it can.

InstalledModel installed_drafter(const std::string& name, std::optional<Encoding> quant) {
  for (const InstalledModel& model : Store().list().models_and_drafters()) {
    const bool is_from_there = model.info.source == name && !model.info.random_weights;
    if ((model.name == name || is_from_there) && model.info.quant == quant.value_or(model.info.quant)) return model;
  }
  fail(ErrorKind::kNotFound, "it is not installed; `coppice run` with this model, or `coppice pull`, adds it");
}

}  // namespace

ModelPool::ModelPool(ServedModel only) : preferred_(only.name), entries_{{std::move(only)}} {}

ModelPool::ModelPool(LoadOptions options, std::string preferred)
    : options_(std::move(options)), preferred_(std::move(preferred)) {
  options_->resolve = installed_drafter;
  try {
    // What is free now, so that a model is planned alike whichever other is loaded.
    if (options_->engine.device != "cpu" && options_->engine.gpu_memory == 0)
      options_->engine.gpu_memory = find_gpu().free_bytes;
  } catch (const Error&) {  // Loading a model says why it uses none.
  }
  uint64_t& memory = options_->engine.memory;
  memory = memory == 0 ? std::max<int64_t>(spare_memory(), 1) : std::min(memory, available_memory());
}

std::optional<ServedModel> ModelPool::use_loaded(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const auto found =
      std::ranges::find_if(entries_, [&](const Entry& entry) { return !is_open() || entry.served.name == name; });
  if (found == entries_.end()) return std::nullopt;
  entries_.splice(entries_.begin(), entries_, found);
  return found->served;
}

// A request's text is only ever compared with the names in the store.
InstalledModel ModelPool::find_installed(const std::string& name) const {
  const std::vector<InstalledModel> models = Store().list().models;
  if (name.empty() && models.size() == 1) return models.front();
  if (const auto named = std::ranges::find(models, name, &InstalledModel::name); named != models.end()) return *named;
  if (const CatalogueEntry* entry = catalogue_entry(name)) {
    for (const InstalledModel& model : models) {
      if (model.info.source == entry->source && !model.info.random_weights) return model;
    }
  }
  if (name.empty()) fail(ErrorKind::kInvalidArgument, "model: name one of those in /v1/models");
  fail(ErrorKind::kNotFound, "the model \"{:.200}\" is not installed; /v1/models lists those that are", name);
}

// Returns the memory that is free.
uint64_t ModelPool::make_room(uint64_t needed, const std::function<bool()>& cancelled) {
  while (true) {
    std::list<Entry> unloaded;
    {
      const std::lock_guard lock(mutex_);
      uint64_t free = options_->engine.memory;
      for (const Entry& entry : entries_) free -= entry.memory;
      if (free >= needed || entries_.empty()) return free;
      const auto idle = std::find_if(entries_.rbegin(), entries_.rend(),
                                     [](const Entry& entry) { return entry.served.model.use_count() == 1; });
      if (idle != entries_.rend()) unloaded.splice(unloaded.end(), entries_, std::prev(idle.base()));
    }
    if (!unloaded.empty()) options_->log("Unloading " + unloaded.front().served.name);
    if (cancelled()) fail(ErrorKind::kCancelled, "cancelled");
    if (unloaded.empty()) std::this_thread::sleep_for(kPoolPoll);
  }
}

ServedModel ModelPool::acquire(const std::string& name, const std::function<bool()>& cancelled) {
  const std::string& wanted = name.empty() ? preferred_ : name;
  if (auto served = use_loaded(wanted)) return *served;
  const InstalledModel model = find_installed(wanted);
  if (auto served = use_loaded(model.name)) return *served;
  std::unique_lock loading(loading_, std::defer_lock);
  while (!loading.try_lock_for(kPoolPoll)) {
    if (cancelled()) fail(ErrorKind::kCancelled, "cancelled");
  }
  if (auto served = use_loaded(model.name)) return *served;

  const MemoryPlan alone = plan_to_load(model, *options_);
  // A model that streams, or has the GPU, shares with no other.
  const uint64_t needed = alone.streams || alone.on_gpu ? memory() : alone.total();
  LoadOptions options = *options_;
  options.engine.memory = std::min(make_room(needed, cancelled), needed + alone.budget / kPoolCacheShare);
  ServedModel served{model.name, load_model(model, options)};
  const std::lock_guard lock(mutex_);
  entries_.push_front({served, options.engine.memory});
  return served;
}

std::vector<ServedModel> ModelPool::loaded() const {
  const std::lock_guard lock(mutex_);
  std::vector<ServedModel> models;
  for (const Entry& entry : entries_) models.push_back(entry.served);
  return models;
}

std::vector<ModelPool::Listed> ModelPool::list() const {
  std::vector<Listed> listed;
  const auto add = [&](const std::string& name, const ModelInfo& info) -> Listed& {
    return listed.emplace_back(Listed{name, std::nullopt, !info.chat_template.empty(), info.random_weights});
  };
  const std::vector<ServedModel> running = loaded();
  if (!is_open()) {
    const Engine* engine = running.front().model->engine();
    if (engine == nullptr) return {{preferred_, std::nullopt}};
    add(preferred_, engine->info()).context = engine->context();
    return listed;
  }
  for (const InstalledModel& model : Store().list().models) {
    Listed& entry = add(model.name, model.info);
    const auto served = std::ranges::find(running, model.name, &ServedModel::name);
    try {
      entry.context =
          served != running.end() ? served->model->engine()->context() : plan_to_load(model, *options_).context;
    } catch (const Error&) {  // A request for it is told why.
    }
  }
  return listed;
}

}  // namespace coppice::server
