#pragma once

#include "base/system.h"
#include "decode/batch.h"

namespace coppice {

struct Step {
  int nodes = 0;
  int accepted = 0;
  StepTimes times;
};

// A batch of one text on the caller's thread, for measurements.
class LoneDecoder {
 public:
  LoneDecoder(Model& target, int vocab, DraftSources drafters, int tree_size, const Growth& growth = {})
      : batch_(target, drafters.model, tree_size, growth),
        decoder_(target, vocab, std::move(drafters), batch_.grower()) {}

  // Reads a prompt from its start, and emits the reply's first token.
  void start(std::span<const TokenId> prompt, const Sampling& sampling, Emit emit) {
    decoder_.start(prompt, sampling);
    const Stopwatch watch;
    while (decoder_.unread() > 0) decoder_.read(INT32_MAX, nullptr, batch_.picker(), emit);
    budget().observe_prompt(static_cast<int>(prompt.size()), watch.seconds());
  }

  Step step(int max_tokens, Emit emit) {
    BatchMember member{&decoder_, max_tokens, emit};
    const StepTimes times = batch_.step({&member, 1});
    if (member.failure) std::rethrow_exception(member.failure);
    return {member.nodes, member.accepted, times};
  }

  TreeBudget& budget() { return batch_.budget(); }
  void forget() { decoder_.forget(); }

 private:
  Batch batch_;
  Decoder decoder_;
};

}  // namespace coppice
