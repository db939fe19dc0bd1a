#pragma once

#include <algorithm>

#include "base/system.h"
#include "engine/engine_options.h"

namespace coppice {

// The one in `options`, within what the machine and any container allow, or else the memory that is free just now.
inline uint64_t memory_budget(const EngineOptions& options) {
  return options.memory > 0 ? std::min(options.memory, available_memory()) : std::max<int64_t>(spare_memory(), 0);
}

// The part of a server's budget that is kept for requests, and so is its engines' `reserved`.
constexpr uint64_t request_share(uint64_t budget) {
  return std::clamp(budget / 32, uint64_t{48} << 20, uint64_t{512} << 20);
}

}  // namespace coppice
