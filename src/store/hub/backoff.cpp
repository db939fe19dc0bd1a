#include "store/hub/backoff.h"

#include <algorithm>

#include "base/error.h"

namespace coppice {
namespace {

constexpr std::chrono::milliseconds kFirstRetryDelay{200};
constexpr int kMostDelayDoublings = 6;  // To about 13 seconds.

std::string describe_wait(const Setback& setback) {
  if (setback.cause == Setback::Cause::kNetwork) return fmt::format("waiting for the network ({})", setback.reason);
  const std::string time = setback.asked_wait.count() > 0 ? fmt::format(" {} s", setback.asked_wait.count()) : "";
  if (setback.cause == Setback::Cause::kRateLimit) return fmt::format("waiting{} for the hub's rate limit", time);
  return fmt::format("waiting{} for the hub ({})", time, setback.reason);
}

}  // namespace

void Backoff::note_failure(const std::string& origin, const Setback& setback, std::chrono::seconds patience,
                           Clock::time_point now) {
  if (failures_ == 0) first_failure_at_ = now;
  const Clock::time_point deadline = first_failure_at_ + patience;
  if (setback.asked_wait.count() > 0 && now + setback.asked_wait > deadline) {
    fail(ErrorKind::kNetwork, "cannot download {}: {}, and asks for a wait of {} s", origin, setback.reason,
         setback.asked_wait.count());
  }
  if (now >= deadline) {
    fail(ErrorKind::kNetwork, "cannot download {}: gave up after {} s: {}", origin,
         std::chrono::duration_cast<std::chrono::seconds>(now - first_failure_at_).count(), setback.reason);
  }
  // Several connections fail together, and count as one failure.
  if (failures_ == 0 || ready(now)) ++failures_;
  const auto delay = kFirstRetryDelay * (1 << std::min(failures_ - 1, kMostDelayDoublings));
  const Clock::time_point retry_at = std::max(now + setback.asked_wait, std::min(now + delay, deadline));
  if (retry_at < retry_at_) return;
  retry_at_ = retry_at;
  waiting_ = describe_wait(setback);
}

void Backoff::note_progress() {
  failures_ = 0;
  if (ready()) waiting_.clear();
}

}  // namespace coppice
