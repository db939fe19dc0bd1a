#include "server/request_memory.h"

#include <utility>

#include "base/error.h"
#include "base/platform.h"
#include "base/types.h"

namespace coppice::server {
namespace {

constexpr uint64_t kMiB = 1 << 20;
constexpr uint64_t kConnectionsBytes = 6 * kMiB;  // Their heads, small bodies and the stacks of their threads.

}  // namespace

RequestBudget::RequestBudget(uint64_t share)
    : bodies((share - kConnectionsBytes) / 5), work(share - kConnectionsBytes - bodies) {}

RequestMemory::~RequestMemory() { return_pages(); }

// The next request may want its memory in other sizes, and could not reuse what the heap has kept.
void RequestMemory::return_pages() const {
  if (granted_ >= kMiB) platform::return_free_memory();
}

void RequestMemory::check_fits(uint64_t bytes, std::string_view purpose) const {
  if (bytes <= most_left()) return;
  throw HttpError(413, fmt::format("the request is too large for this server's memory: with {} it needs {} MiB, and "
                                   "requests have {} MiB; send less, or give the server more --memory",
                                   purpose, ceil_div(taken_ + bytes, kMiB), capacity() / kMiB));
}

void RequestMemory::take(uint64_t bytes, std::string_view purpose) {
  check_fits(bytes, purpose);
  taken_ += bytes;
  if (taken_ <= granted_) return;
  if (!claim_.try_resize(taken_)) throw MustWait();
  granted_ = taken_;
}

void RequestMemory::take_now(uint64_t bytes, std::string_view purpose) {
  check_fits(bytes, purpose);
  if (!claim_.try_resize_first(taken_ + bytes))
    throw HttpError(503, fmt::format("the server has no memory left for {}; try again shortly", purpose));
  granted_ = taken_ += bytes;
}

void RequestMemory::reuse(uint64_t bytes) {
  if (bytes >= kMiB) platform::return_free_memory();
  taken_ -= bytes;
}

void RequestMemory::give_back(uint64_t bytes) {
  return_pages();
  granted_ = taken_ -= bytes;
  claim_.try_resize(taken_);
}

void RequestMemory::wait(const Exchange& exchange) {
  return_pages();
  granted_ = std::max(granted_, std::exchange(taken_, 0));
  if (!claim_.wait_for(granted_, [&] { return exchange.is_over(); }))
    fail(ErrorKind::kCancelled, "the server is stopping");
}

}  // namespace coppice::server
