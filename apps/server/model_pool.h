#pragma once

#include <condition_variable>
#include <list>
#include <mutex>

#include "api/loading.h"

namespace coppice::server {

struct ServedModel {
  std::string name;
  std::shared_ptr<ChatModel> model;  // It stays loaded while this is held.
};

// The models that a server answers with: either one, whatever a request calls it, or every installed one. Those are
// loaded when first asked for, and unloaded, the longest unused first, to make room. A model whose file is replaced or
// removed finishes the requests that it has, and takes no more. No request makes it download anything.
class ModelPool {
 public:
  explicit ModelPool(ServedModel cloud);
  // Loads it now.
  ModelPool(LoadOptions options, const InstalledModel& only);
  // `preferred` serves requests that name no model.
  ModelPool(LoadOptions options, std::string preferred);

  bool is_open() const { return is_open_; }
  uint64_t memory() const { return budget_; }  // If it is open.
  const std::string& preferred() const { return preferred_; }

  // Waits, in order, while the memory that it needs is in use. Throws kNotFound for an unknown name.
  ServedModel acquire(const std::string& name, const std::function<bool()>& cancelled);
  std::vector<ServedModel> loaded();

  struct Listed {
    std::string name;
    std::optional<int> context;  // Unknown for a cloud model, and one that cannot be loaded.
    bool can_chat = true;
    bool random_weights = false;
  };
  std::vector<Listed> list();

 private:
  struct Entry {
    ServedModel served;
    uint64_t memory = 0;
    std::filesystem::path file{};               // Empty for a cloud model.
    std::filesystem::file_time_type written{};  // That of the file that was loaded.
    bool must_make_room = false;                // For the first in line, so it takes no more requests.

    bool is_stale() const;
    bool is_idle() const { return served.model.use_count() == 1; }
  };

  // A request for a model that is not loaded.
  struct Waiter {
    std::string name;
    std::optional<ServedModel> served{};  // Set if an earlier one has loaded it.
  };

  std::optional<ServedModel> use_loaded(const std::string& name);
  InstalledModel find_installed(const std::string& name) const;
  ServedModel wait_and_load(const std::string& name, const std::function<bool()>& cancelled);
  Entry load(const InstalledModel& model, const std::function<bool()>& cancelled);
  uint64_t make_room(uint64_t needed, const std::function<bool()>& cancelled);
  void unload_unwanted();

  LoadOptions options_;
  bool is_open_ = false;
  uint64_t budget_ = 0;
  std::string preferred_;
  std::mutex unloading_;  // Held while a model that has left `entries_` still has its memory.
  std::mutex mutex_;      // Guards what follows.
  std::condition_variable line_moved_;
  std::list<Entry> entries_;  // The last used comes first.
  std::list<Waiter*> line_;
};

}  // namespace coppice::server
