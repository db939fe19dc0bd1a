#pragma once

#include "base/function_ref.h"
#include "decode/tree_grower.h"

namespace coppice {

struct Step {
  int nodes = 0;     // Checked by the target, the root included.
  int accepted = 0;  // Drafted tokens that it agreed with.
  double draft_seconds = 0;
  double pass_seconds = 0;
};

// The draft, verify and commit loop for one text. Its tokens are those of plain decoding, whatever the drafters do.
class Decoder {
 public:
  // Takes each token as it is settled, and says whether to go on.
  using Emit = FunctionRef<bool(TokenId)>;

  // Tokens from `vocab` up are never sampled. See TreeBudget for `tree_size`.
  Decoder(Model& target, int vocab, Drafters drafters, int tree_size);
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() = default;

  // Reads a prompt, and emits the reply's first token. Returns how many tokens of the previous text it could reuse.
  int start(std::span<const TokenId> prompt, const Sampling& sampling, const PassOptions& options, Emit emit);
  // Emits from 1 to `max_tokens` tokens with one pass of the target.
  Step step(int max_tokens, Emit emit);

  TreeBudget& budget() { return budget_; }
  // Forgets the text, and what the drafters learnt from it.
  void reset();

 private:
  TokenId settle(std::span<const float> logits);

  Model& target_;
  Sequence sequence_;  // Holds all of the text but its last token, which is the next tree's root.
  std::vector<TokenId> text_;
  Sampler sampler_;
  TreeBudget budget_;
  TreeGrower grower_;
};

}  // namespace coppice
