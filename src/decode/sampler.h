#pragma once

#include <span>
#include <vector>

#include "backend/device_sampler.h"
#include "base/token_constraint.h"
#include "decode/ranking.h"

namespace coppice {

// The defaults change nothing.
struct Sampling {
  float temperature = 1;  // 0 is greedy.
  int top_k = 0;
  float top_p = 1;
  float min_p = 0;
  float repetition_penalty = 1;  // On tokens of the prompt and the reply.
  float presence_penalty = 0;    // These two on tokens of the reply.
  float frequency_penalty = 0;
  uint64_t seed = 0;
  std::span<const ScoredToken> bias{};    // Added to the logits.
  TokenConstraint* constraint = nullptr;  // It must last as long as the reply.

  bool penalizes() const { return repetition_penalty != 1 || presence_penalty != 0 || frequency_penalty != 0; }
};

// Throws kInvalidArgument, naming the setting, for a value out of range.
void check_sampling(const Sampling& sampling);

// Gumbel-max sampling. The noise is a function of seed, position and token, so every node of a tree draws what plain
// decoding would have drawn there, and a drafter can know the noise beforehand.
// The steps and their order are those of transformers: penalties, bias, the constraint, temperature, top-k, top-p,
// min-p.
class Sampler {
 public:
  explicit Sampler(int vocab);  // Logits from `vocab` up are ignored.

  int vocab() const { return static_cast<int>(counts_.size()); }

  void start(const Sampling& sampling, std::span<const TokenId> prompt);
  void accept(TokenId token);

  // The likeliest winners after the accepted text and then `drafted`, scored by logit + temperature * noise.
  // The first is the sample. Empty only if the logits are not numbers.
  Ranking rank(std::span<const float> logits, std::span<const TokenId> drafted, int count);
  // As if there were no other tokens. Applies the penalties, biases and constraint to the shortlist itself.
  // Empty if the mask is not ready.
  Ranking rank(Shortlist& shortlist, std::span<const TokenId> drafted);
  TokenId sample(std::span<const float> logits);

  TokenConstraint* constraint() const { return sampling_.constraint; }
  // As the constraint's, if there is one.
  bool is_ready(std::span<const TokenId> drafted) const {
    return constraint() == nullptr || constraint()->is_ready(drafted);
  }
  std::span<const uint32_t> mask(std::span<const TokenId> drafted) const {
    return constraint() != nullptr ? constraint()->mask(drafted) : std::span<const uint32_t>();
  }
  // What `rank` adds to a token's logit, `depth` drafted tokens after the accepted text.
  float noise(int depth, TokenId token) const;

  // The same steps as data, for a DeviceSampler: all but the edits and the mask,
  Draw draw_after(size_t depth) const;
  // the edits that the accepted text and the bias make,
  void add_text_edits(std::vector<LogitEdit>& edits) const;
  // and those that replace some of them after these drafts.
  void add_draft_edits(std::span<const TokenId> drafted, std::vector<LogitEdit>& edits) const;

 private:
  struct Count {
    bool seen = false;
    int in_reply = 0;
    float bias = 0;
  };

  void mark_seen(TokenId token);
  uint64_t noise_key(size_t depth) const;
  std::span<const float> adjust(std::span<const float> logits, std::span<const TokenId> drafted);
  LogitEdit edit_of(TokenId token, int times_drafted) const;
  float edited(float logit, const LogitEdit& edit) const;
  float lowest_allowed(float largest);
  // Without `tokens`, a logit's index is its token.
  Ranking rank_adjusted(std::span<const float> logits, std::span<const TokenId> tokens, size_t depth, int count);

  Sampling sampling_;
  size_t length_ = 0;
  std::vector<Count> counts_;
  std::vector<TokenId> seen_;
  std::vector<TokenId> biased_;
  std::vector<LogitEdit> edits_;
  std::vector<float> penalized_;
  std::vector<float> contenders_;
  LogitScan scan_;
};

}  // namespace coppice
