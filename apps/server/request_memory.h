#pragma once

#include <string_view>

#include "server/http/exchange.h"
#include "server/http/memory_queue.h"

namespace coppice::server {

// How a server divides the share of its budget that is for requests.
struct RequestBudget {
  explicit RequestBudget(uint64_t share);

  uint64_t bodies;  // That are arriving, or waiting to be worked on.
  uint64_t work;    // All that is made of them, from the parsed JSON to the response.
};

// The memory of the work on one request. A route takes what each step may need before it starts on it.
class RequestMemory {
 public:
  // What `take` throws if the request must wait. The route then loses what it has made, and runs again after `wait`. It
  // is no std::exception, since nothing has failed.
  struct MustWait {};

  RequestMemory(MemoryQueue& queue, MemoryQueue::Term term) : queue_(queue), claim_(queue, term) {}
  RequestMemory(const RequestMemory&) = delete;
  RequestMemory& operator=(const RequestMemory&) = delete;
  ~RequestMemory();

  uint64_t capacity() const { return queue_.capacity(); }
  uint64_t taken() const { return taken_; }
  uint64_t most_left() const { return capacity() - taken_; }  // If it were the only request.

  // Before the route has changed or sent anything. Throws HttpError, naming `purpose`, if it could never fit.
  void take(uint64_t bytes, std::string_view purpose);
  // After that. Throws HttpError unless there is room now.
  void take_now(uint64_t bytes, std::string_view purpose);
  // Both are for bytes that the route has finished with. The first keeps them for its next steps.
  void reuse(uint64_t bytes);
  void give_back(uint64_t bytes);
  // Throws kCancelled if the exchange ends first.
  void wait(const Exchange& exchange);

 private:
  void check_fits(uint64_t bytes, std::string_view purpose) const;
  void return_pages() const;

  MemoryQueue& queue_;
  MemoryQueue::Claim claim_;
  uint64_t taken_ = 0;
  uint64_t granted_ = 0;  // At least what is taken.
};

}  // namespace coppice::server
