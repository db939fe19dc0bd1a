#include "decode/sampler.h"

#include <bit>
#include <functional>
#include <limits>
#include <utility>

#include "base/error.h"
#include "base/finally.h"
#include "base/hash.h"
#include "decode/dry.h"

namespace coppice {
namespace {

// Noise made from 32 bits lies between -3.13 and 22.88, so a token this far below the best cannot win.
constexpr float kNoiseRange = 26.1F;

uint32_t noise_bits(uint64_t key, TokenId token) { return hash_append(key, token) >> 32; }

// -log(-log(u)) for u = 1 - (bits + 1/2) / 2^32.
float gumbel(uint32_t bits) { return static_cast<float>(-std::log(-std::log1p(-(bits + 0.5) * 0x1p-32))); }

// At least gumbel(bits), with no logarithm.
float gumbel_bound(uint32_t bits) { return static_cast<float>(std::countl_zero(bits) + 1) * 0.6932F; }

}  // namespace

void check_sampling(const Sampling& sampling) {
  const auto check = [](const SamplingField& field, auto value) {
    using Number = decltype(value);
    if (value >= static_cast<Number>(field.low) && value <= static_cast<Number>(field.high)) return;
    fail(ErrorKind::kInvalidArgument, "{} must be from {} to {}, not {}", field.name, field.low, field.high, value);
  };
  visit_sampling_fields(check, sampling);
}

Sampler::Sampler(int vocab) : counts_(vocab), penalized_(vocab) {
  seen_.reserve(vocab);
  contenders_.reserve(vocab);
}

void Sampler::start(const Sampling& sampling, std::span<const TokenId> prompt) {
  check_sampling(sampling);
  sampling_ = sampling;
  for (const TokenId token : seen_) counts_[token] = {};
  for (const TokenId token : biased_) counts_[token] = {};
  seen_.clear();
  biased_.clear();
  for (const auto [token, bias] : sampling.bias) {
    if (counts_[token].bias == 0 && bias != 0) biased_.push_back(token);
    counts_[token].bias += bias;
  }
  penalizes_ = sampling.penalizes();
  keeps_text_ = sampling.uses_dry() || (penalizes_ && sampling.repeat_last_n > 0);
  text_ = std::vector<TokenId>();
  if (sampling.uses_chain()) chain_.start(sampling, vocab());
  length_ = 0;
  prompt_length_ = prompt.size();
  for (const TokenId token : prompt) append(token, false);
}

void Sampler::append(TokenId token, bool is_reply) {
  tally(token, is_reply, 1);
  ++length_;
  if (!keeps_text_) return;
  text_.push_back(token);
  if (sampling_.repeat_last_n < 0 || length_ <= static_cast<size_t>(sampling_.repeat_last_n)) return;
  const size_t forgotten = length_ - 1 - sampling_.repeat_last_n;
  tally(text_[forgotten], forgotten >= prompt_length_, -1);
}

void Sampler::tally(TokenId token, bool is_reply, int change) {
  if (token < 0 || token >= vocab()) return;
  Count& count = counts_[token];
  if (count.in_text < 0) seen_.push_back(token);
  count.in_text = std::max(count.in_text, 0) + change;
  if (is_reply) count.in_reply += change;
}

std::vector<ScoredToken> Sampler::dry_after(std::span<const TokenId> drafted) {
  if (!sampling_.uses_dry()) return {};
  text_.insert(text_.end(), drafted.begin(), drafted.end());
  const Finally undo([&] { text_.resize(length_); });
  return dry_penalties(sampling_, text_);
}

void Sampler::accept(TokenId token) {
  append(token, true);
  if (sampling_.constraint != nullptr) sampling_.constraint->accept(token);
}

uint64_t Sampler::noise_key(size_t depth) const { return hash_append(mix64(sampling_.seed), length_ + depth); }

float Sampler::noise(int depth, TokenId token) const {
  return sampling_.temperature == 0 ? 0 : sampling_.temperature * gumbel(noise_bits(noise_key(depth), token));
}

Draw Sampler::draw_after(size_t depth) const {
  return {sampling_.temperature,        sampling_.top_k, sampling_.top_p, sampling_.min_p,
          sampling_.repetition_penalty, vocab(),         noise_key(depth)};
}

LogitEdit Sampler::edit_of(TokenId token, int times_drafted) const {
  const Count& count = counts_[token];
  if (!penalizes_) return {token, 0, -count.bias};
  const int times = count.in_reply + times_drafted;
  const float penalty =
      (times > 0 ? sampling_.presence_penalty : 0) + sampling_.frequency_penalty * static_cast<float>(times);
  return {token, (count.in_text > 0 || times > 0) && sampling_.repetition_penalty != 1 ? 1 : 0, penalty - count.bias};
}

void Sampler::add_text_edits(std::vector<LogitEdit>& edits) const {
  for (const TokenId token : biased_) edits.push_back(edit_of(token, 0));
  if (!penalizes_) return;
  for (const TokenId token : seen_) {
    if (const LogitEdit edit = edit_of(token, 0); edit.repeated != 0 || edit.lowered != 0) edits.push_back(edit);
  }
}

void Sampler::add_draft_edits(std::span<const TokenId> drafted, std::vector<LogitEdit>& edits) const {
  if (!penalizes_) return;
  for (const TokenId token : drafted) {
    if (token < vocab()) edits.push_back(edit_of(token, static_cast<int>(std::ranges::count(drafted, token))));
  }
}

float Sampler::edited(float logit, const LogitEdit& edit) const {
  const float penalty = edit.repeated != 0 ? sampling_.repetition_penalty : 1;
  return (logit > 0 ? logit / penalty : logit * penalty) - edit.lowered;
}

std::span<const float> Sampler::adjust(std::span<const float> logits, std::span<const TokenId> drafted) {
  edits_.clear();
  add_text_edits(edits_);
  add_draft_edits(drafted, edits_);
  const auto mask = this->mask(drafted);
  const std::vector<ScoredToken> dry = dry_after(drafted);
  if (edits_.empty() && mask.empty() && dry.empty()) return logits;
  std::ranges::copy(logits, penalized_.begin());
  for (const LogitEdit& edit : edits_) penalized_[edit.token] = edited(logits[edit.token], edit);
  for (const auto [token, penalty] : dry) {
    if (token < vocab()) penalized_[token] -= penalty;
  }
  for (size_t word = 0; word < mask.size(); ++word) {
    const auto run = std::span(penalized_).subspan(32 * word, std::min<size_t>(32, penalized_.size() - 32 * word));
    if (mask[word] == 0) std::ranges::fill(run, -INFINITY);
    for (uint32_t refused = mask[word] == 0 ? 0 : ~mask[word]; refused != 0; refused &= refused - 1) {
      if (const size_t bit = std::countr_zero(refused); bit < run.size()) run[bit] = -INFINITY;
    }
  }
  return penalized_;
}

// Each filter keeps the tokens from some logit up, so together they come to one number. Ties stay together.
float Sampler::lowest_allowed(float largest) {
  const float temperature = sampling_.temperature;
  float lowest = largest - kNoiseRange * temperature;
  if (sampling_.top_k > 0 || sampling_.top_p < 1) {
    const size_t keep = sampling_.top_k > 0 ? sampling_.top_k : counts_.size();
    const auto trim = [&] {
      if (contenders_.size() <= keep) return;
      std::ranges::nth_element(contenders_, contenders_.begin() + static_cast<ptrdiff_t>(keep) - 1, std::greater());
      contenders_.resize(keep);
      lowest = contenders_.back();
    };
    contenders_.clear();
    scan_.above([&] { return lowest; },
                [&](TokenId /*token*/, float logit) {
                  contenders_.push_back(logit);
                  if (contenders_.size() >= 2 * keep) trim();
                });
    trim();
  }
  if (sampling_.top_p < 1) {
    const auto weight = [&](float logit) { return std::exp((logit - largest) / temperature); };
    double total = 0;
    for (const float logit : contenders_) total += weight(logit);
    // Tokens so light that all of them together fit outside the nucleus need no sorting.
    const double light = (1 - sampling_.top_p) * total / static_cast<double>(contenders_.size());
    const float cut = std::min(largest, largest + temperature * static_cast<float>(std::log(light)));
    std::erase_if(contenders_, [&](float logit) { return logit < cut; });
    std::ranges::sort(contenders_, std::greater());
    double mass = 0;
    for (const float logit : contenders_) {
      lowest = logit;
      mass += weight(logit);
      if (mass >= sampling_.top_p * total) break;
    }
  }
  return sampling_.min_p > 0 ? std::max(lowest, largest + temperature * std::log(sampling_.min_p)) : lowest;
}

Ranking Sampler::rank(std::span<const float> logits, std::span<const TokenId> drafted, int count) {
  return rank_adjusted(adjust(logits.first(counts_.size()), drafted), {}, drafted.size(), count);
}

Ranking Sampler::rank(Shortlist& shortlist, std::span<const TokenId> drafted) {
  if (!is_ready(drafted)) return Ranking();
  const auto allowed = mask(drafted);
  const std::vector<ScoredToken> dry = dry_after(drafted);
  const bool edits = penalizes_ || !dry.empty() || !biased_.empty();
  for (size_t i = 0; (edits || !allowed.empty()) && i < shortlist.tokens.size(); ++i) {
    const TokenId token = shortlist.tokens[i];
    float& logit = shortlist.logits[i];
    if (edits) logit = edited(logit, edit_of(token, static_cast<int>(std::ranges::count(drafted, token))));
    const auto repeat = std::ranges::lower_bound(dry, token, {}, &ScoredToken::token);
    if (repeat != dry.end() && repeat->token == token) logit -= repeat->score;
    if (!is_in_mask(allowed, token)) logit = -INFINITY;
  }
  return rank_adjusted(shortlist.logits, shortlist.tokens, drafted.size(), Ranking::kMaxSize);
}

Ranking Sampler::rank_adjusted(std::span<const float> logits, std::span<const TokenId> tokens, size_t depth,
                               int count) {
  const float largest = scan_.start(logits);
  Ranking ranking(count);
  if (!std::isfinite(largest)) return ranking;
  if (sampling_.uses_chain()) return rank_by_chain(tokens, depth, count);
  const auto token_at = [&](int index) { return tokens.empty() ? index : tokens[index]; };
  const float temperature = sampling_.temperature;
  if (temperature == 0) {
    const Ranking best = scan_.best(count);
    for (const auto [index, logit] : best.tokens()) ranking.offer(token_at(index), logit);
    return ranking;
  }
  const float lowest = lowest_allowed(largest);
  const uint64_t key = noise_key(depth);
  scan_.above([&] { return lowest; },
              [&](int index, float logit) {
                const TokenId token = token_at(index);
                const uint32_t bits = noise_bits(key, token);
                if (logit - largest + temperature * gumbel_bound(bits) < ranking.bar()) return;
                ranking.offer(token, logit - largest + temperature * gumbel(bits));
              });
  return ranking;
}

// Of the logits that `scan_` has.
Ranking Sampler::rank_by_chain(std::span<const TokenId> tokens, size_t depth, int count) {
  const std::optional<int> top_k = chain_.leading_top_k();
  const float lowest = std::max(std::numeric_limits<float>::lowest(), top_k ? scan_.floor_of_best(*top_k) : -INFINITY);
  entries_.clear();
  if (!top_k) entries_.reserve(tokens.empty() ? counts_.size() : tokens.size());
  scan_.above([&] { return lowest; },
              [&](int index, float logit) {
                entries_.push_back({tokens.empty() ? index : tokens[index], logit});
              });
  const uint64_t key = noise_key(depth);
  chain_.apply(entries_, noise_bits(key, vocab()) * 0x1p-32);  // No token has that id, and so that noise.
  const float scale = sampling_.temperature > 0 ? sampling_.temperature : 1;
  Ranking ranking(count);
  for (const FilterChain::Entry& entry : entries_) {
    const uint32_t bits = noise_bits(key, entry.token);
    if (scale * (entry.logit + gumbel_bound(bits)) < ranking.bar()) continue;
    ranking.offer(entry.token, scale * (entry.logit + gumbel(bits)));
  }
  return ranking;
}

TokenId Sampler::sample(std::span<const float> logits) {
  const Ranking ranking = rank(logits, {}, 1);
  if (ranking.tokens().empty()) {
    if (std::isfinite(scan_.start(logits.first(counts_.size())))) {
      fail(ErrorKind::kInvalidArgument, "the grammar and logit_bias leave no token that could come next");
    }
    fail(ErrorKind::kCorrupt, "the model's output is not finite; its file may be damaged, which `verify` can tell");
  }
  const TokenId token = ranking.tokens().front().token;
  if (sampling_.uses_chain()) chain_.observe(std::exchange(entries_, {}), token);
  return token;
}

}  // namespace coppice
