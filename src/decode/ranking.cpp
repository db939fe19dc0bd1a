#include "decode/ranking.h"

#include <cstring>

namespace coppice {

void Ranking::normalize() {
  const float top = best_[0].score;
  float total = 0;
  for (const ScoredToken& entry : tokens()) total += std::exp(entry.score - top);
  for (int i = 0; i < size_; ++i) best_[i].score = best_[i].score - top - std::log(total);
}

float Shortlist::log_total() const {
  const float top = std::ranges::max(logits);
  float total = 0;
  for (const float logit : logits) total += std::exp(logit - top);
  return top + std::log(total);
}

float LogitScan::start(std::span<const float> logits) {
  using Four = float __attribute__((vector_size(16)));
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
      peaks = next > peaks ? next : peaks;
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
  above([&] { return ranking.bar(); }, [&](TokenId token, float logit) { ranking.offer(token, logit); });
  return ranking;
}

}  // namespace coppice
