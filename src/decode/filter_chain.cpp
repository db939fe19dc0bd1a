#include "decode/filter_chain.h"

#include <numbers>
#include <numeric>

namespace coppice {
namespace {

using ChainEntry = FilterChain::Entry;
using ChainEntries = FilterChain::Entries;

bool is_likelier(const ChainEntry& a, const ChainEntry& b) {
  return a.logit != b.logit ? a.logit > b.logit : a.token < b.token;
}

float best_logit(const ChainEntries& entries) { return std::ranges::min(entries, is_likelier).logit; }

// Shifts the logits to be log-probabilities, and sets the probabilities.
void take_softmax(ChainEntries& entries) {
  const float best = best_logit(entries);
  double total = 0;
  for (ChainEntry& entry : entries) total += entry.probability = std::exp(entry.logit - best);
  const auto log_total = static_cast<float>(std::log(total));
  for (ChainEntry& entry : entries) {
    entry.logit = entry.logit - best - log_total;
    entry.probability /= static_cast<float>(total);
  }
}

float entropy_of(ChainEntries& entries) {
  take_softmax(entries);
  double entropy = 0;
  for (const ChainEntry& entry : entries) entropy -= entry.probability * entry.logit;
  return std::max(static_cast<float>(entropy), 0.0F);
}

void keep_likeliest(ChainEntries& entries, size_t count) {
  if (count >= entries.size()) return;
  std::ranges::nth_element(entries, entries.begin() + static_cast<ptrdiff_t>(count), is_likelier);
  entries.resize(count);
}

void keep_near_best(ChainEntries& entries, float distance) {
  const float lowest = best_logit(entries) - distance;
  std::erase_if(entries, [&](const ChainEntry& entry) { return entry.logit < lowest; });
}

// Keeps the fewest of the first entries, in that order, whose probabilities reach `mass`. It halves the place of the
// cut in each round, and so needs no full sort.
template <class Before>
void keep_mass(ChainEntries& entries, double mass, const Before& before) {
  auto first = entries.begin();
  auto end = entries.end();
  while (end - first > 1) {
    const auto middle = first + (end - first) / 2;
    std::nth_element(first, middle, end, before);
    const double half = std::accumulate(first, middle, 0.0,
                                        [](double sum, const ChainEntry& entry) { return sum + entry.probability; });
    if (half >= mass) {
      end = middle;
    } else {
      mass -= half;
      first = middle;
    }
  }
  entries.erase(end, entries.end());
}

float standard_deviation(const ChainEntries& entries) {
  const auto count = static_cast<double>(entries.size());
  double mean = 0;
  double variance = 0;
  for (const ChainEntry& entry : entries) mean += entry.logit / count;
  for (const ChainEntry& entry : entries) variance += (entry.logit - mean) * (entry.logit - mean) / count;
  return static_cast<float>(std::sqrt(variance));
}

// A token is typical if its surprise is near the entropy.
void keep_typical(ChainEntries& entries, float mass) {
  const float entropy = entropy_of(entries);
  keep_mass(entries, mass, [&](const ChainEntry& a, const ChainEntry& b) {
    return std::pair(std::abs(a.logit + entropy), a.token) < std::pair(std::abs(b.logit + entropy), b.token);
  });
}

// XTC ("exclude top choices"): of the tokens that reach the threshold, only the least likely stays.
void exclude_top_choices(ChainEntries& entries, float threshold) {
  take_softmax(entries);
  const auto is_below = [&](const ChainEntry& entry) { return entry.probability < threshold; };
  const auto top = std::partition(entries.begin(), entries.end(), is_below);
  if (top == entries.end()) return;
  *top = *std::max_element(top, entries.end(), is_likelier);
  entries.erase(top + 1, entries.end());
}

void apply_temperature(ChainEntries& entries, float temperature) {
  constexpr float kAsGoodAsGreedy = 1e-6F;
  if (temperature < kAsGoodAsGreedy) return keep_likeliest(entries, 1);
  const float best = best_logit(entries);
  for (ChainEntry& entry : entries) entry.logit = (entry.logit - best) / temperature;
}

// From the lowest of its range for a certain token, to the highest when all are equally likely.
float dynamic_temperature(ChainEntries& entries, const Sampling& sampling) {
  if (sampling.dynatemp_range == 0 || entries.size() == 1) return sampling.temperature;
  const float low = std::max(0.0F, sampling.temperature - sampling.dynatemp_range);
  const float high = sampling.temperature + sampling.dynatemp_range;
  const float spread = entropy_of(entries) / std::log(static_cast<float>(entries.size()));
  return std::lerp(low, high, std::pow(spread, sampling.dynatemp_exponent));
}

// Fits Zipf's law to the likeliest tokens by least squares.
double zipf_exponent(ChainEntries& entries) {
  const ptrdiff_t count = std::min<ptrdiff_t>(std::ssize(entries), 100);
  std::ranges::partial_sort(entries, entries.begin() + count, is_likelier);
  double products = 0;
  double squares = 0;
  for (ptrdiff_t rank = 1; rank < count; ++rank) {
    const double step = std::log1p(1 / static_cast<double>(rank));
    products += step * (entries[rank - 1].logit - entries[rank].logit);
    squares += step * step;
  }
  return products / squares;
}

}  // namespace

void FilterChain::start(const Sampling& sampling, int vocab) {
  sampling_ = sampling;
  vocab_ = vocab;
  steps_ = sampling.steps_in_order();
  std::erase_if(steps_, [&](SamplerStep step) { return !is_on(step); });
  most_surprise_ = 2 * sampling.mirostat_tau;
  mean_probability_ = sampling.adaptive_target;
}

bool FilterChain::is_on(SamplerStep step) const {
  switch (step) {
    case SamplerStep::kTopNSigma:
      return sampling_.top_n_sigma > 0;
    case SamplerStep::kTopK:
      return sampling_.top_k > 0;
    case SamplerStep::kTypical:
      return sampling_.typical_p < 1;
    case SamplerStep::kTopP:
      return sampling_.top_p < 1;
    case SamplerStep::kMinP:
      return sampling_.min_p > 0;
    case SamplerStep::kXtc:
      return sampling_.xtc_probability > 0;
    default:  // The penalties come before the chain, and adaptive-p after it.
      return step == SamplerStep::kTemperature;
  }
}

std::optional<int> FilterChain::leading_top_k() const {
  const bool leads = sampling_.mirostat == 0 && !steps_.empty() && steps_.front() == SamplerStep::kTopK;
  return leads ? std::optional(sampling_.top_k) : std::nullopt;
}

void FilterChain::apply(Entries& entries, double chance) const {
  if (sampling_.mirostat != 0) return apply_mirostat(entries);
  for (const SamplerStep step : steps_) apply_step(step, entries, chance);
  take_softmax(entries);
  if (sampling_.adaptive_target >= 0 && sampling_.takes(SamplerStep::kAdaptive)) apply_adaptive(entries);
}

void FilterChain::apply_step(SamplerStep step, Entries& entries, double chance) const {
  switch (step) {
    case SamplerStep::kTopNSigma:
      return keep_near_best(entries, sampling_.top_n_sigma * standard_deviation(entries));
    case SamplerStep::kTopK:
      return keep_likeliest(entries, sampling_.top_k);
    case SamplerStep::kTypical:
      return keep_typical(entries, sampling_.typical_p);
    case SamplerStep::kTopP:
      take_softmax(entries);
      return keep_mass(entries, sampling_.top_p, is_likelier);
    case SamplerStep::kMinP:
      return keep_near_best(entries, -std::log(sampling_.min_p));
    case SamplerStep::kXtc:
      if (chance < sampling_.xtc_probability) exclude_top_choices(entries, sampling_.xtc_threshold);
      return;
    default:
      return apply_temperature(entries, dynamic_temperature(entries, sampling_));
  }
}

// As in Basu et al., "Mirostat" (2021): algorithms 1 and 2.
void FilterChain::apply_mirostat(Entries& entries) const {
  apply_temperature(entries, sampling_.temperature);
  take_softmax(entries);
  if (sampling_.mirostat == 2) {
    keep_near_best(entries, std::max(0.0F, best_logit(entries) + most_surprise_ * std::numbers::ln2_v<float>));
  } else if (entries.size() > 1) {
    const double exponent = zipf_exponent(entries);
    const double excess = exponent - 1;
    const double count = std::pow(excess * std::exp2(most_surprise_) / (1 - std::pow(vocab_, -excess)), 1 / exponent);
    if (count < vocab_) keep_likeliest(entries, std::max<size_t>(static_cast<size_t>(count), 1));
  }
  take_softmax(entries);
}

// The aim makes up for how far the tokens so far have strayed from the target. The constants are llama-server's.
void FilterChain::apply_adaptive(Entries& entries) const {
  constexpr float kWidth = 0.3F;
  constexpr float kSharpness = 10;
  const float aim = std::clamp(2 * sampling_.adaptive_target - mean_probability_, 0.0F, 1.0F);
  for (Entry& entry : entries) {
    const float distance = std::abs(entry.probability - aim) / kWidth;
    entry.logit = -kSharpness * distance * distance / (1 + distance);
  }
}

void FilterChain::observe(const Entries& entries, TokenId drawn) {
  const Entry& entry = *std::ranges::find(entries, drawn, &Entry::token);
  most_surprise_ -= sampling_.mirostat_eta * (-entry.logit / std::numbers::ln2_v<float> - sampling_.mirostat_tau);
  mean_probability_ = std::lerp(entry.probability, mean_probability_, sampling_.adaptive_decay);
}

}  // namespace coppice
