#pragma once

#include "decode/sampling.h"

namespace coppice {

// llama-server's way from logits to a distribution: each step in turn narrows or reshapes a list of tokens, and the
// temperature is by default the last. Sampler uses it for what its own few thresholds cannot express.
class FilterChain {
 public:
  struct Entry {
    TokenId token;
    float logit;
    float probability = 0;  // As of the last step that needed it.
  };
  using Entries = std::vector<Entry>;

  void start(const Sampling& sampling, int vocab);
  // If set, no token outside this many likeliest can matter, so `apply` need not be given it.
  std::optional<int> leading_top_k() const;
  // Takes at least one token, and leaves at least one. The softmax of their logits is then the distribution. `chance`
  // is a uniform draw from [0, 1).
  void apply(Entries& entries, double chance) const;
  // Told what was drawn from the entries that `apply` left. Mirostat and adaptive-p steer by it.
  void observe(const Entries& entries, TokenId drawn);

 private:
  bool is_on(SamplerStep step) const;
  void apply_step(SamplerStep step, Entries& entries, double chance) const;
  void apply_mirostat(Entries& entries) const;
  void apply_adaptive(Entries& entries) const;

  Sampling sampling_;
  std::vector<SamplerStep> steps_;  // Those that change anything.
  int vocab_ = 0;
  float most_surprise_ = 0;     // Mirostat's mu, in bits.
  float mean_probability_ = 0;  // Of the tokens drawn, for adaptive-p.
};

}  // namespace coppice
