#include "decode/ranking.h"

#include <bit>
#include <cstring>
#include <numbers>

namespace coppice {
namespace {

using Four = float __attribute__((vector_size(16)));
using FourBits = uint32_t __attribute__((vector_size(16)));

Four larger(Four a, Four b) { return a > b ? a : b; }

// Right to about a part in a million, down to exp(-60).
Four exp_of_negative(Four x) {
  constexpr float kRounder = 0x1.8p23F;  // Adding it leaves the nearest integer in the low bits.
  const Four powers = larger(x, Four{} - 60) * std::numbers::log2e_v<float>;
  const Four whole = powers + kRounder;
  const Four rest = (powers - (whole - kRounder)) * std::numbers::ln2_v<float>;
  Four series = Four{} + 1.0F / 720;
  for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) series = series * rest + term;
  return std::bit_cast<Four>(std::bit_cast<FourBits>(series) + (std::bit_cast<FourBits>(whole) << 23));
}

}  // namespace

void Ranking::normalize() {
  const float top = best_[0].score;
  float total = 0;
  for (const ScoredToken& entry : tokens()) total += std::exp(entry.score - top);
  for (int i = 0; i < size_; ++i) best_[i].score = best_[i].score - top - std::log(total);
}

// A GPU waits for this between a drafter's passes, so it takes four logits at a time.
float Shortlist::log_total() const {
  const auto four_at = [&](size_t first) {
    Four four = Four{} - INFINITY;
    if (first + 4 <= logits.size()) std::memcpy(&four, &logits[first], sizeof four);
    for (size_t i = first; first + 4 > logits.size() && i < logits.size(); ++i) four[i - first] = logits[i];
    return four;
  };
  Four peaks = Four{} - INFINITY;
  for (size_t i = 0; i < logits.size(); i += 4) peaks = larger(four_at(i), peaks);
  const float top = std::max({peaks[0], peaks[1], peaks[2], peaks[3]});
  Four totals{};
  for (size_t i = 0; i < logits.size(); i += 4) totals += exp_of_negative(four_at(i) - top);
  return top + std::log((totals[0] + totals[1]) + (totals[2] + totals[3]));
}

float LogitScan::start(std::span<const float> logits) {
  logits_ = logits;
  peaks_.resize(ceil_div(logits.size(), kRun));
  float largest = -INFINITY;
  for (size_t run = 0; run < peaks_.size(); ++run) {
    const size_t end = std::min(logits.size(), (run + 1) * kRun);
    size_t i = run * kRun;
    Four peaks = Four{} - INFINITY;
    for (; i + 4 <= end; i += 4) {
      Four next;
      std::memcpy(&next, &logits[i], sizeof next);
      peaks = larger(next, peaks);
    }
    float peak = std::max({peaks[0], peaks[1], peaks[2], peaks[3]});
    for (; i < end; ++i) peak = std::max(peak, logits[i]);
    peaks_[run] = peak;
    largest = std::max(largest, peak);
  }
  return largest;
}

float LogitScan::floor_of_best(size_t count) {
  // With few runs, every few logits' peak gives a closer floor.
  constexpr size_t kShortRun = 8;
  if (peaks_.size() >= 2 * count) {
    sorted_ = peaks_;
  } else {
    sorted_.assign(logits_.size() / kShortRun, -INFINITY);
    for (size_t i = 0; i < sorted_.size() * kShortRun; ++i) {
      sorted_[i / kShortRun] = std::max(sorted_[i / kShortRun], logits_[i]);
    }
  }
  if (sorted_.size() < count) return -INFINITY;
  std::ranges::nth_element(sorted_, sorted_.begin() + static_cast<ptrdiff_t>(count) - 1, std::greater());
  return sorted_[count - 1];
}

Ranking LogitScan::best(int count) const {
  Ranking ranking(count);
  // So many logits are at least as high as that many peaks are.
  float bar = std::ssize(peaks_) >= count ? std::ranges::min(std::span(peaks_).first(count)) : -INFINITY;
  above([&] { return bar; },
        [&](TokenId token, float logit) {
          ranking.offer(token, logit);
          bar = std::max(bar, ranking.bar());
        });
  return ranking;
}

}  // namespace coppice
