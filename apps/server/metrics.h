#pragma once

#include <map>

#include "server/http/memory_queue.h"
#include "server/model_pool.h"

namespace coppice::server {

// Counts since the server started. Threads may share it.
class Metrics {
 public:
  void count_response(std::string_view route, int status);
  void count_turn(const std::string& model, const ChatTurn& turn);
  // In Prometheus's text format, with the state of these models and of the memory for requests.
  std::string text(const std::vector<ServedModel>& loaded, const MemoryQueue& memory) const;

 private:
  using Series = std::map<std::string, std::map<std::string, double>>;  // By name and labels.

  mutable std::mutex mutex_;
  Series counters_;
};

}  // namespace coppice::server
