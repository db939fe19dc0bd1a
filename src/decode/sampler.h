#pragma once

#include <span>
#include <vector>

#include "backend/device_sampler.h"
#include "decode/filter_chain.h"

namespace coppice {

// Throws kInvalidArgument, naming the setting, for a value out of range.
void check_sampling(const Sampling& sampling);

// Gumbel-max sampling. The noise is a function of seed, position and token, so every node of a tree draws what plain
// decoding would have drawn there, and a drafter can know the noise beforehand.
// The steps and their order are those of transformers: penalties, bias, the constraint, temperature, top-k, top-p,
// min-p. DRY joins the penalties. Settings that need a FilterChain put that in place of the last four.
class Sampler {
 public:
  explicit Sampler(int vocab);  // Logits from `vocab` up are ignored.

  int vocab() const { return static_cast<int>(counts_.size()); }

  void start(const Sampling& sampling, std::span<const TokenId> prompt);
  void accept(TokenId token);

  // The likeliest winners after the accepted text and then `drafted`, scored by logit + temperature * noise.
  // The first is the sample. Empty only if the logits are not numbers. If it needs the host, this is exact only with
  // nothing drafted.
  Ranking rank(std::span<const float> logits, std::span<const TokenId> drafted, int count);
  // As if there were no other tokens. Applies the penalties, biases and constraint to the shortlist itself.
  // Empty if the mask is not ready.
  Ranking rank(Shortlist& shortlist, std::span<const TokenId> drafted);
  TokenId sample(std::span<const float> logits);  // Once for each token, before it is accepted.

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

  // Whether a DeviceSampler lacks some of its steps, so that only `sample` gives the right token.
  bool needs_host() const { return keeps_text_ || sampling_.uses_chain(); }
  // The same steps as data, for a DeviceSampler: all but the edits and the mask,
  Draw draw_after(size_t depth) const;
  // the edits that the accepted text and the bias make,
  void add_text_edits(std::vector<LogitEdit>& edits) const;
  // and those that replace some of them after these drafts.
  void add_draft_edits(std::span<const TokenId> drafted, std::vector<LogitEdit>& edits) const;

 private:
  struct Count {
    int in_text = -1;  // Until it is first seen.
    int in_reply = 0;
    float bias = 0;
  };

  void append(TokenId token, bool is_reply);
  void tally(TokenId token, bool is_reply, int change);
  std::vector<ScoredToken> dry_after(std::span<const TokenId> drafted);
  uint64_t noise_key(size_t depth) const;
  std::span<const float> adjust(std::span<const float> logits, std::span<const TokenId> drafted);
  LogitEdit edit_of(TokenId token, int times_drafted) const;
  float edited(float logit, const LogitEdit& edit) const;
  float lowest_allowed(float largest);
  // Without `tokens`, a logit's index is its token.
  Ranking rank_adjusted(std::span<const float> logits, std::span<const TokenId> tokens, size_t depth, int count);
  Ranking rank_by_chain(std::span<const TokenId> tokens, size_t depth, int count);

  Sampling sampling_;
  bool penalizes_ = false;
  size_t length_ = 0;
  size_t prompt_length_ = 0;
  bool keeps_text_ = false;  // For DRY, or for penalties on the last tokens alone.
  std::vector<TokenId> text_;
  FilterChain chain_;
  FilterChain::Entries entries_;  // What it last left.
  std::vector<Count> counts_;
  std::vector<TokenId> seen_;
  std::vector<TokenId> biased_;
  std::vector<LogitEdit> edits_;
  std::vector<float> penalized_;
  std::vector<float> contenders_;
  LogitScan scan_;
};

}  // namespace coppice
