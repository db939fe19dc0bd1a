#include "decode/sampler.h"

#include <bit>
#include <functional>

#include "base/error.h"
#include "base/hash.h"
#include "base/sampling_options.h"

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
  for (const TokenId token : prompt) mark_seen(token);
  length_ = prompt.size();
}

void Sampler::mark_seen(TokenId token) {
  if (token < 0 || token >= vocab() || counts_[token].seen) return;
  counts_[token].seen = true;
  seen_.push_back(token);
}

void Sampler::accept(TokenId token) {
  mark_seen(token);
  ++counts_[token].in_reply;
  ++length_;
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
  const int times = count.in_reply + times_drafted;
  const float penalty =
      (times > 0 ? sampling_.presence_penalty : 0) + sampling_.frequency_penalty * static_cast<float>(times);
  return {token, (count.seen || times > 0) && sampling_.repetition_penalty != 1 ? 1 : 0, penalty - count.bias};
}

void Sampler::add_text_edits(std::vector<LogitEdit>& edits) const {
  for (const TokenId token : biased_) edits.push_back(edit_of(token, 0));
  if (!sampling_.penalizes()) return;
  for (const TokenId token : seen_) {
    if (const LogitEdit edit = edit_of(token, 0); edit.repeated != 0 || edit.lowered != 0) edits.push_back(edit);
  }
}

void Sampler::add_draft_edits(std::span<const TokenId> drafted, std::vector<LogitEdit>& edits) const {
  if (!sampling_.penalizes()) return;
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
  if (edits_.empty() && mask.empty()) return logits;
  std::ranges::copy(logits, penalized_.begin());
  for (const LogitEdit& edit : edits_) penalized_[edit.token] = edited(logits[edit.token], edit);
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
  const bool edits = sampling_.penalizes() || !biased_.empty();
  for (size_t i = 0; (edits || !allowed.empty()) && i < shortlist.tokens.size(); ++i) {
    const TokenId token = shortlist.tokens[i];
    float& logit = shortlist.logits[i];
    if (edits) logit = edited(logit, edit_of(token, static_cast<int>(std::ranges::count(drafted, token))));
    if (!is_in_mask(allowed, token)) logit = -INFINITY;
  }
  return rank_adjusted(shortlist.logits, shortlist.tokens, drafted.size(), Ranking::kMaxSize);
}

Ranking Sampler::rank_adjusted(std::span<const float> logits, std::span<const TokenId> tokens, size_t depth,
                               int count) {
  const float largest = scan_.start(logits);
  Ranking ranking(count);
  if (!std::isfinite(largest)) return ranking;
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

TokenId Sampler::sample(std::span<const float> logits) {
  const Ranking ranking = rank(logits, {}, 1);
  if (ranking.tokens().empty()) {
    if (std::isfinite(scan_.start(logits.first(counts_.size())))) {
      fail(ErrorKind::kInvalidArgument, "the grammar and logit_bias leave no token that could come next");
    }
    fail(ErrorKind::kCorrupt, "the model's output is not finite; its file may be damaged, which `verify` can tell");
  }
  return ranking.tokens().front().token;
}

}  // namespace coppice
