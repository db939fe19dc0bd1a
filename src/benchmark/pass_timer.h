#pragma once

#include <map>

#include "decode/batch_grower.h"

namespace coppice {

// Medians, with `prompt_tokens` tokens of context.
struct PassTimings {
  double prefill_tok_s = 0;
  double decode_tok_s = 0;      // Without drafts.
  ExpertStats prefill_experts;  // Of all repeats.
  ExpertStats decode_experts;
  std::map<int, double> pass_ms;  // By tree size: the target's pass,
  std::map<int, double> step_ms;  // and drafting, pass and commit together.
};

// Times a prefill, plain decoding, and passes and whole steps of each tree size, on arbitrary tokens below `vocab`.
// The sizes take turns, so that a machine whose speed drifts affects them alike.
PassTimings time_passes(Model& target, int vocab, DraftSources drafters, const Growth& growth, int prompt_tokens,
                        int repeats);

}  // namespace coppice
