#include "store/meter.h"

#include "base/error.h"

namespace coppice {
namespace {

constexpr double kSecondsBetweenReports = 0.1;

}  // namespace

void Meter::start(uint64_t total_bytes, uint64_t resumed_bytes) {
  progress_ = {{}, resumed_bytes, resumed_bytes, total_bytes};
  since_report_.reset();
  beat();
}

void Meter::reach(uint64_t done_bytes) {
  progress_.done_bytes = done_bytes;
  beat();
}

void Meter::beat(std::string_view waiting) {
  if (since_report_ && since_report_->seconds() < kSecondsBetweenReports) return;
  if (!report(waiting)) fail(ErrorKind::kCancelled, "{}: cancelled", name_);
}

void Meter::announce(std::string_view notice) {
  if (!report({}, notice)) fail(ErrorKind::kCancelled, "{}: cancelled", name_);
}

void Meter::finish() {
  progress_.done_bytes = progress_.total_bytes;
  report({});
}

bool Meter::report(std::string_view waiting, std::string_view notice) {
  since_report_.emplace();
  progress_.name = name_;
  progress_.waiting = waiting;
  progress_.notice = notice;
  return !callback_ || callback_(progress_);
}

}  // namespace coppice
