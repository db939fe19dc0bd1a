#pragma once

#include <mutex>

#include "engine/engine_options.h"
#include "store/store.h"

namespace coppice {

class Tower;

// Whether pictures may be sent to it. It reads no file, so its source may yet turn out to lack the tower.
bool takes_pictures(const ModelInfo& model, const EngineOptions& options);

// A model's vision tower, fetched and opened when it is first needed. Any number of threads may use it at once.
class TowerLoader {
 public:
  TowerLoader(InstalledModel model, const EngineOptions& options, bool keeps_page_cache);

  bool is_possible() const { return is_possible_; }
  int most_tokens() const { return most_tokens_; }
  // Throws why there is none. Unless `tries_again`, it repeats an earlier failure rather than use the network.
  std::shared_ptr<const Tower> get(bool tries_again, const ProgressCallback& on_progress);

 private:
  InstalledModel model_;
  std::string source_;
  int most_tokens_;
  bool is_possible_;
  bool keeps_page_cache_;
  std::timed_mutex mutex_;  // Guards what follows.
  std::shared_ptr<const Tower> tower_;
  std::exception_ptr failure_;
};

}  // namespace coppice
