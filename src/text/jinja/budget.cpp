#include "text/jinja/budget.h"

#include <algorithm>

namespace coppice::jinja {
namespace {

thread_local Budget* active_budget = nullptr;

}  // namespace

Budget::Budget(const Limits& limits) : limits_(limits), outer_(std::exchange(active_budget, this)) {}

Budget::~Budget() { active_budget = outer_; }

void Budget::spend(uint64_t steps) {
  Budget* budget = active_budget;
  if (budget && (budget->steps_ += steps) > budget->limits_.steps) {
    fail(ErrorKind::kOutOfMemory, "rendering takes more than {} steps", budget->limits_.steps);
  }
}

void Budget::acquire(size_t bytes) {
  Budget* budget = active_budget;
  if (!budget) return;
  if (bytes > budget->limits_.memory_bytes - budget->memory_) {
    fail(ErrorKind::kOutOfMemory, "rendering needs more than {} bytes of memory", budget->limits_.memory_bytes);
  }
  spend_bytes(bytes);
  budget->memory_ += bytes;
}

void Budget::release(size_t bytes) {
  if (Budget* budget = active_budget) budget->memory_ -= std::min(bytes, budget->memory_);
}

}  // namespace coppice::jinja
