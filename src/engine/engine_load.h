#pragma once

#include <cstdint>

namespace coppice {

// What an engine is doing just now.
struct EngineLoad {
  int running = 0;
  int waiting = 0;
  int cached_texts = 0;
  uint64_t state_bytes = 0;  // The KV and recurrent states of both kinds of text.
  double hit_rate = 0;       // Of streamed experts, since it was loaded.
};

}  // namespace coppice
