#include "server/model_pool.h"

#include <map>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/finally.h"
#include "plan/budget.h"
#include "store/lookup.h"
#include "store/suggestions.h"

namespace coppice::server {
namespace {

constexpr std::chrono::milliseconds kPoolPoll(20);
constexpr std::chrono::seconds kSweepTime(1);
constexpr uint64_t kPoolCacheShare = 8;  // A model takes one part in this many of the memory for more texts, if it can.

constexpr uint64_t kSmallEmbedderBytes = uint64_t{1} << 30;
constexpr int kSmallEmbedderContext = 8192;
constexpr uint64_t kEmbeddersShare = 4;  // Beside a model that is alone, they keep one part in this many of the memory.

// It runs on the CPU, so that a search never takes the GPU or the streamed experts from the chat that it serves.
bool is_small_embedder(const InstalledModel& model) {
  return model.info.embedder && model.bytes <= kSmallEmbedderBytes;
}

InstalledModel installed_drafter(const std::string& name, std::optional<Encoding> quant) {
  for (const InstalledModel& model : Store().list().models_and_drafters()) {
    const bool is_from_there = model.info.source == name && !model.info.random_weights;
    if ((model.name == name || is_from_there) && model.info.quant == quant.value_or(model.info.quant)) return model;
  }
  fail(ErrorKind::kNotFound, "it is not installed; `coppice run` with this model, or `coppice pull`, adds it");
}

// The earliest possible if there is no such file.
std::filesystem::file_time_type time_written(const std::filesystem::path& file) {
  std::error_code missing;
  return last_write_time(file, missing);
}

}  // namespace

bool ModelPool::Entry::is_stale() const {
  return installed && (time_written(installed->path) != written || served.model->engine()->is_lost());
}

ModelPool::ModelPool(ServedModel cloud) : preferred_(cloud.name), entries_{{std::move(cloud)}} {}

ModelPool::ModelPool(SettingsOfModel settings, const InstalledModel& only, std::string alias)
    : settings_(std::move(settings)), shared_(settings_(only).load), preferred_(only.name), alias_(std::move(alias)) {
  // This first load may pull a drafter. Later ones take whichever it chose.
  std::map<std::string, std::string> drafters;
  shared_.resolve = [&drafters, pull = shared_.resolve](const std::string& name, std::optional<Encoding> quant) {
    InstalledModel drafter = pull(name, quant);
    drafters[name] = drafter.name;
    return drafter;
  };
  entries_.push_back(load(only, [] { return false; }));
  shared_.resolve = [drafters](const std::string& name, std::optional<Encoding> quant) {
    return installed_drafter(drafters.contains(name) ? drafters.at(name) : name, quant);
  };
  entries_.front().settings.load.resolve = shared_.resolve;
  sweeper_.emplace([this] { sweep(); });
}

ModelPool::ModelPool(SettingsOfModel settings, LoadOptions shared, std::string preferred)
    : settings_(std::move(settings)), shared_(std::move(shared)), is_open_(true), preferred_(std::move(preferred)) {
  shared_.resolve = installed_drafter;
  // With what is free now, so that a model is planned alike whichever other is loaded.
  const Devices& devices = shared_.engine.found_devices.emplace(shared_.engine.devices());
  budget_ = std::max<uint64_t>(host_budget(shared_.engine.memory, devices.host), 1);
  sweeper_.emplace([this] { sweep(); });
}

ModelPool::~ModelPool() {
  const std::lock_guard lock(mutex_);
  is_closing_ = true;
  closing_.notify_one();
}

void ModelPool::sweep() {
  std::unique_lock lock(mutex_);
  while (!closing_.wait_for(lock, kSweepTime, [&] { return is_closing_; })) {
    lock.unlock();
    unload_unwanted();
    lock.lock();
  }
}

ModelSettings ModelPool::settings_of(const InstalledModel& model) const {
  ModelSettings settings = settings_(model);
  settings.load.resolve = shared_.resolve;
  if (!is_open_) return settings;
  EngineOptions& engine = settings.load.engine;
  if (engine.device == shared_.engine.device && engine.threads == shared_.engine.threads)
    engine.found_devices = shared_.engine.found_devices;
  if (is_small_embedder(model) && engine.device == kAnyDevice) {
    engine.found_devices = Devices{.host = engine.devices().host};
    if (engine.context == 0) engine.context = std::min(model.info.spec.context, kSmallEmbedderContext);
  }
  if (engine.memory != shared_.engine.memory) engine.memory = std::min(engine.memory, memory());
  try {
    if (engine.context > 0) plan_to_load(model, settings.load);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kOutOfMemory) engine.context = 0;  // One window cannot suit all models.
  }
  return settings;
}

// The model's idle time starts when the last copy of the result is gone.
ServedModel ModelPool::Entry::lend() const {
  ServedModel lent = served;
  lent.model = {served.model.get(),
                [kept = served.model, used = last_used](ChatModel* /*model*/) { *used = Clock::now(); }};
  return lent;
}

double ModelPool::Entry::seconds_left() const {
  const std::chrono::duration<double> idle = is_idle() ? Clock::now() - last_used->load() : Clock::duration();
  return std::max(settings.keep_alive_seconds - idle.count(), 0.0);
}

std::optional<ServedModel> ModelPool::use_loaded(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(
      entries_, [&](const Entry& entry) { return entry.name() == name && !entry.must_make_room && !entry.is_stale(); });
  if (found == entries_.end()) return std::nullopt;
  entries_.splice(entries_.begin(), entries_, found);
  return found->lend();
}

// A request's text is only ever compared with the names and sources in the store.
InstalledModel ModelPool::find_installed(const std::string& name) const {
  std::vector<InstalledModel> models = Store().list().models;
  if (name.empty() && models.size() > 1)
    std::erase_if(models, [](const InstalledModel& model) { return model.info.embedder.has_value(); });
  if (name.empty() && models.size() == 1) return models.front();
  if (name.empty()) fail(ErrorKind::kInvalidArgument, "model: name one of those in /v1/models");
  if (auto model = match_installed(models, name)) return std::move(*model);
  constexpr std::string_view kLatest = ":latest";  // Ollama's clients add this to a name that has no tag.
  if (name.ends_with(kLatest) && name != kLatest) {
    if (auto model = match_installed(models, name.substr(0, name.size() - kLatest.size()))) return std::move(*model);
  }
  fail(ErrorKind::kNotFound, "the model \"{:.200}\" is not installed; /v1/models lists those that are{}", name,
       suggest_installed(name, models));
}

void ModelPool::unload_unwanted() {
  const std::lock_guard unloading(unloading_);
  std::list<Entry> unwanted;
  {
    const std::lock_guard lock(mutex_);
    for (auto next = entries_.begin(); next != entries_.end();) {
      const auto entry = next++;
      if (entry->is_idle() && (entry->must_make_room || entry->seconds_left() == 0 || entry->is_stale()))
        unwanted.splice(unwanted.end(), entries_, entry);
    }
  }
  for (const Entry& entry : unwanted) shared_.log("Unloading " + entry.served.name);
}

// Waits until the loaded models leave `needed` bytes, or there is none, and returns the bytes that they take.
uint64_t ModelPool::make_room(uint64_t needed, Company company, const std::function<bool()>& cancelled) {
  const Finally reprieve([&] {
    const std::lock_guard lock(mutex_);
    for (Entry& entry : entries_) entry.must_make_room = false;
  });
  const auto is_enough = [&](uint64_t taken) { return taken == 0 || (is_open_ && taken + needed <= memory()); };
  const auto memory_of = [&](const Entry& entry) {
    const bool must_go = (company == Company::kAlone || entry.company == Company::kAlone) &&
                         company != Company::kAnyone && entry.company != Company::kAnyone;
    return must_go ? memory() : entry.memory;
  };
  while (true) {
    unload_unwanted();
    {
      const std::scoped_lock lock(unloading_, mutex_);
      uint64_t taken = 0;
      uint64_t staying = 0;
      for (Entry& entry : entries_) {
        taken += memory_of(entry);
        entry.must_make_room = entry.must_make_room || entry.is_stale();
        staying += entry.must_make_room ? 0 : memory_of(entry);
      }
      if (is_enough(taken)) return taken;
      for (const bool idle_only : {true, false}) {
        for (auto entry = entries_.rbegin(); entry != entries_.rend() && !is_enough(staying); ++entry) {
          if (entry->must_make_room || (idle_only && !entry->is_idle())) continue;
          entry->must_make_room = true;
          staying -= memory_of(*entry);
        }
      }
    }
    if (cancelled()) fail(ErrorKind::kCancelled, "cancelled");
    std::this_thread::sleep_for(kPoolPoll);
  }
}

// Gives the model all the memory that small embedders leave, and returns how much of the host's it will take.
uint64_t ModelPool::make_room_alone(const InstalledModel& model, const MemoryPlan& plan, LoadOptions& options,
                                    const std::function<bool()>& cancelled) {
  const uint64_t taken = make_room(memory() - memory() / kEmbeddersShare, Company::kAlone, cancelled);
  if (plan.is_all_on_gpu() && !plan.streams && !plan.device.unified) return memory() / kEmbeddersShare;
  if (taken == 0) return memory();
  LoadOptions smaller = options;
  smaller.engine.memory = std::min(options.engine.memory > 0 ? options.engine.memory : UINT64_MAX, memory() - taken);
  try {
    plan_to_load(model, smaller);
  } catch (const Error&) {
    return memory() - make_room(memory(), Company::kAlone, cancelled);
  }
  options = std::move(smaller);
  return memory() - taken;
}

ModelPool::Entry ModelPool::load(const InstalledModel& model, const std::function<bool()>& cancelled) {
  const ModelSettings settings = settings_of(model);
  LoadOptions options = settings.load;
  EngineOptions& engine = options.engine;
  uint64_t counted = 1;  // A server's only model waits for the one before it, whatever their sizes.
  Company company = is_small_embedder(model) ? Company::kAnyone : Company::kOthers;
  if (!is_open_) {
    make_room(0, Company::kOthers, cancelled);
  } else if (const MemoryPlan alone = plan_to_load(model, options); alone.streams || alone.on_gpu()) {
    company = Company::kAlone;
    counted = make_room_alone(model, alone, options, cancelled);
  } else {
    // All models share what is reserved for requests.
    const uint64_t reserved = std::exchange(engine.reserved, 0);
    const uint64_t free = memory() - make_room(alone.total(), company, cancelled);
    const uint64_t cache = model.info.embedder ? 0 : alone.budget / kPoolCacheShare;
    counted = engine.memory = std::min({free, alone.budget, alone.total() + cache}) - reserved;
  }
  const auto written = time_written(model.path);
  return {{shown_name(model.name), load_model(model, options), settings.fill_defaults},
          model,
          settings,
          counted,
          written,
          company};
}

ServedModel ModelPool::wait_and_load(const std::string& name, const std::function<bool()>& cancelled) {
  Waiter waiter{name};
  const Finally leave([&] {
    const std::lock_guard lock(mutex_);
    line_.remove(&waiter);
    line_moved_.notify_all();
  });
  {
    std::unique_lock lock(mutex_);
    line_.push_back(&waiter);
    while (!line_moved_.wait_for(lock, kPoolPoll, [&] { return waiter.served || line_.front() == &waiter; })) {
      if (cancelled()) fail(ErrorKind::kCancelled, "cancelled");
    }
    if (waiter.served) return *waiter.served;
  }
  if (auto served = use_loaded(name)) return *served;
  Entry entry = load(find_installed(name), cancelled);
  // All who wait for this model get it now, or each would load it again in its turn.
  const std::lock_guard lock(mutex_);
  for (Waiter* other : line_) {
    if (other->name == name && !other->served) other->served = entry.lend();
  }
  return entries_.emplace_front(std::move(entry)).lend();
}

ServedModel ModelPool::acquire(const std::string& name, const std::function<bool()>& cancelled) {
  const std::string& wanted = name_wanted(name);
  if (auto served = use_loaded(wanted)) return *served;
  unload_unwanted();
  const std::string installed = find_installed(wanted).name;
  if (auto served = use_loaded(installed)) return *served;
  return wait_and_load(installed, cancelled);
}

std::vector<ServedModel> ModelPool::loaded() {
  unload_unwanted();
  const std::lock_guard lock(mutex_);
  std::vector<ServedModel> models;
  for (const Entry& entry : entries_) {
    if (!entry.is_stale()) models.push_back(entry.served);
  }
  return models;
}

void ModelPool::keep_alive(const std::string& name, double seconds) {
  {
    const std::lock_guard lock(mutex_);
    for (Entry& entry : entries_) {
      if (entry.installed && entry.served.name == name) entry.settings.keep_alive_seconds = seconds;
    }
  }
  unload_unwanted();
}

ModelPool::Listed ModelPool::listing_of(InstalledModel model, ModelSettings settings) const {
  ModelInfo& info = model.info;
  if (const std::string& given = settings.load.engine.chat_template; !given.empty()) info.chat_template = given;
  return {shown_name(model.name), std::nullopt,     info.can_chat(),
          info.random_weights,    std::move(model), std::move(settings)};
}

ModelPool::Listed ModelPool::listing_of(const InstalledModel& model, const std::vector<Listed>& loaded) const {
  const auto found = std::ranges::find(loaded, shown_name(model.name), &Listed::name);
  if (found != loaded.end()) return *found;
  Listed listed = listing_of(model, settings_of(model));
  try {
    listed.context = plan_to_load(model, listed.settings.load).context;
  } catch (const Error&) {  // A request for it is told why.
  }
  return listed;
}

std::vector<ModelPool::Listed> ModelPool::list_loaded() {
  unload_unwanted();
  const std::lock_guard lock(mutex_);
  std::vector<Listed> listed;
  for (const Entry& entry : entries_) {
    if (!entry.installed) return {{entry.served.name, std::nullopt}};
    if (entry.is_stale()) continue;
    const Engine& engine = *entry.served.model->engine();
    const MemoryPlan& plan = engine.memory_plan();
    const uint64_t bytes = engine.memory_bytes();
    const uint64_t on_host = !plan.on_gpu() ? bytes : plan.host_part ? plan.host_part->weights : plan.host_experts;
    Listed& model = listed.emplace_back(listing_of(*entry.installed, entry.settings));
    model.context = engine.context();
    model.residence =
        Residence{engine.device(), bytes, bytes - std::min(bytes, on_host), engine.load(), entry.seconds_left()};
  }
  return listed;
}

std::vector<ModelPool::Listed> ModelPool::list() {
  std::vector<Listed> loaded = list_loaded();
  if (!settings_) return loaded;  // A cloud model.
  std::vector<Listed> listed;
  for (const InstalledModel& model : Store().list().models) {
    if (is_open_ || model.name == preferred_) listed.push_back(listing_of(model, loaded));
  }
  return listed;
}

ModelPool::Listed ModelPool::describe(const std::string& name) {
  const std::vector<Listed> loaded = list_loaded();
  const bool is_the_only = !is_open_ && !loaded.empty();
  return is_the_only ? loaded.front() : listing_of(find_installed(name_wanted(name)), loaded);
}

}  // namespace coppice::server
