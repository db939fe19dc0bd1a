#pragma once

#include <list>
#include <mutex>

#include "api/loading.h"

namespace coppice::server {

struct ServedModel {
  std::string name;
  std::shared_ptr<ChatModel> model;  // It stays loaded while this is held.
};

// The models that a server answers with: either one, whatever a request calls it, or every installed one. Those are
// loaded when first asked for, and unloaded, the longest unused first, to make room. It never downloads anything.
class ModelPool {
 public:
  explicit ModelPool(ServedModel only);
  // `preferred` serves requests that name no model.
  ModelPool(LoadOptions options, std::string preferred);

  bool is_open() const { return options_.has_value(); }
  uint64_t memory() const { return options_->engine.memory; }  // If it is open.
  const std::string& preferred() const { return preferred_; }

  // Waits while the memory that it needs is in use. Throws kNotFound for an unknown name.
  ServedModel acquire(const std::string& name, const std::function<bool()>& cancelled);
  std::vector<ServedModel> loaded() const;

  struct Listed {
    std::string name;
    std::optional<int> context;  // Unknown for a cloud model, and one that cannot be loaded.
    bool can_chat = true;
    bool random_weights = false;
  };
  std::vector<Listed> list() const;

 private:
  struct Entry {
    ServedModel served;
    uint64_t memory = 0;
  };

  std::optional<ServedModel> use_loaded(const std::string& name);
  InstalledModel find_installed(const std::string& name) const;
  uint64_t make_room(uint64_t needed, const std::function<bool()>& cancelled);

  std::optional<LoadOptions> options_;
  std::string preferred_;
  std::timed_mutex loading_;
  mutable std::mutex mutex_;
  std::list<Entry> entries_;  // The last used comes first.
};

}  // namespace coppice::server
