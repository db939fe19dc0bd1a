#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>

#include "api/loading.h"
#include "base/thread.h"
#include "server/keep_alive.h"

namespace coppice::server {

using FillDefaults = std::function<void(ChatRequest&)>;  // Sets what a request leaves unset.

struct ServedModel {
  std::string name;
  std::shared_ptr<ChatModel> model;  // It stays loaded while this is held.
  FillDefaults fill_defaults;
};

// How one model is loaded and run.
struct ModelSettings {
  LoadOptions load;
  FillDefaults fill_defaults;
  double keep_alive_seconds = kForever;  // How long it stays loaded when idle.
};
using SettingsOfModel = std::function<ModelSettings(const InstalledModel&)>;

// The models that a server answers with: either one, whatever a request calls it, or every installed one. Those are
// loaded when first asked for. They are unloaded once idle for long enough, and the longest unused first to make room.
// A model whose file is replaced or removed finishes the requests that it has, and takes no more. It downloads no
// model for a request.
class ModelPool {
 public:
  explicit ModelPool(ServedModel cloud);
  // Loads it now. Clients know it by the alias, if that is set.
  ModelPool(SettingsOfModel settings, const InstalledModel& only, std::string alias);
  // All models share the memory of `shared`. `preferred` serves requests that name no model.
  ModelPool(SettingsOfModel settings, LoadOptions shared, std::string preferred);
  ModelPool(const ModelPool&) = delete;
  ModelPool& operator=(const ModelPool&) = delete;
  ~ModelPool();

  bool is_open() const { return is_open_; }
  uint64_t memory() const { return budget_; }  // If it is open.
  const std::string& preferred() const { return shown_name(preferred_); }

  // Waits, in order, while the memory that it needs is in use. Throws kNotFound for an unknown name.
  ServedModel acquire(const std::string& name, const std::function<bool()>& cancelled);
  std::vector<ServedModel> loaded();
  // Changes how long a loaded model, named as in ServedModel, stays when idle. With 0, an idle one goes at once.
  void keep_alive(const std::string& name, double seconds);

  // What a loaded model takes and does just now.
  struct Residence {
    std::string device;
    uint64_t bytes = 0;
    uint64_t gpu_bytes = 0;  // Of those.
    EngineLoad load;
    double seconds_left = kForever;  // Until it is unloaded, if no request comes.
  };
  struct Listed {
    std::string name;
    std::optional<int> context;  // Unknown for a cloud model, and one that cannot be loaded.
    bool can_chat = true;
    bool random_weights = false;
    std::optional<InstalledModel> installed{};  // Unset for a cloud model.
    ModelSettings settings{};
    std::optional<Residence> residence{};
  };
  // None of these loads a model, or counts as a use of one.
  std::vector<Listed> list();
  std::vector<Listed> list_loaded();
  Listed describe(const std::string& name);  // The one that `acquire` would give.

 private:
  using Clock = std::chrono::steady_clock;

  // Whom a model may stay loaded with. One that streams or has the GPU is alone, but for small embedders.
  enum class Company { kOthers, kAlone, kAnyone };

  struct Entry {
    ServedModel served;
    std::optional<InstalledModel> installed{};  // Unset for a cloud model.
    ModelSettings settings{};
    uint64_t memory = 0;
    std::filesystem::file_time_type written{};  // That of the file that was loaded.
    Company company = Company::kOthers;
    bool must_make_room = false;  // For the first in line, so it takes no more requests.
    std::shared_ptr<std::atomic<Clock::time_point>> last_used =
        std::make_shared<std::atomic<Clock::time_point>>(Clock::now());

    const std::string& name() const { return installed ? installed->name : served.name; }
    bool is_stale() const;
    bool is_idle() const { return served.model.use_count() == 1; }
    double seconds_left() const;
    ServedModel lend() const;
  };

  // A request for a model that is not loaded.
  struct Waiter {
    std::string name;
    std::optional<ServedModel> served{};  // Set if an earlier one has loaded it.
  };

  const std::string& shown_name(const std::string& name) const { return alias_.empty() ? name : alias_; }
  const std::string& name_wanted(const std::string& name) const {
    return name.empty() || !is_open_ ? preferred_ : name;
  }
  ModelSettings settings_of(const InstalledModel& model) const;
  Listed listing_of(InstalledModel model, ModelSettings settings) const;
  Listed listing_of(const InstalledModel& model, const std::vector<Listed>& loaded) const;
  std::optional<ServedModel> use_loaded(const std::string& name);
  InstalledModel find_installed(const std::string& name) const;
  ServedModel wait_and_load(const std::string& name, const std::function<bool()>& cancelled);
  Entry load(const InstalledModel& model, const std::function<bool()>& cancelled);
  uint64_t make_room(uint64_t needed, Company company, const std::function<bool()>& cancelled);
  uint64_t make_room_alone(const InstalledModel& model, const MemoryPlan& plan, LoadOptions& options,
                           const std::function<bool()>& cancelled);
  void unload_unwanted();
  void sweep();

  SettingsOfModel settings_;
  LoadOptions shared_;  // Its `resolve` finds every model's drafter.
  bool is_open_ = false;
  uint64_t budget_ = 0;
  std::string preferred_;
  std::string alias_;
  std::mutex unloading_;  // Held while a model that has left `entries_` still has its memory.
  std::mutex mutex_;      // Guards what follows.
  std::condition_variable line_moved_;
  std::list<Entry> entries_;  // The last used comes first.
  std::list<Waiter*> line_;
  bool is_closing_ = false;
  std::condition_variable closing_;
  std::optional<Thread> sweeper_;  // Last, so that it is the first to end.
};

}  // namespace coppice::server
