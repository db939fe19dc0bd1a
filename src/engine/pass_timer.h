#pragma once

#include "decode/lone_decoder.h"
#include "engine/engine.h"

namespace coppice {

// Times a prefill, plain decoding, and passes and whole steps of each tree size, on arbitrary tokens below `vocab`.
// The sizes take turns, so that a machine whose speed drifts affects them alike.
PassTimings time_passes(Model& target, int vocab, Drafters drafters, int prompt_tokens, int repeats);

}  // namespace coppice
