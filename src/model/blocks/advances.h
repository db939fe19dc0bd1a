#pragma once

#include <vector>

#include "backend/backend.h"

namespace coppice {

// Gathers the carried states that a commit moves on, so that each backend gets those of all its layers at once.
class Advances {
 public:
  void start(std::span<const int> path) {
    path_ = path;
    backend_ = nullptr;
    send();
  }

  void add(Backend& backend, const DeltaNet& net) {
    turn_to(backend);
    nets_.push_back(net);
  }

  void add(Backend& backend, const HistoryStep& history) {
    turn_to(backend);
    histories_.push_back(history);
  }

  void send() {
    if (backend_ != nullptr) backend_->advance(nets_, histories_, path_);
    nets_.clear();
    histories_.clear();
  }

 private:
  void turn_to(Backend& backend) {
    if (&backend != backend_) send();
    backend_ = &backend;
  }

  std::span<const int> path_;
  Backend* backend_ = nullptr;
  std::vector<DeltaNet> nets_;
  std::vector<HistoryStep> histories_;
};

}  // namespace coppice
