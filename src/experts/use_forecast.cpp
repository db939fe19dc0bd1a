#include "experts/use_forecast.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace coppice {
namespace {

// Chosen by replaying a trace of Qwen3-30B-A3B, which no benchmark uses.
constexpr float kSlowMemory = 0.97F;
constexpr float kFastMemory = 0.25F;
constexpr float kFastShare = 0.27F;
constexpr float kVotesOfCounts = 0.1F;  // A token routed exactly alike has one vote.
constexpr int kVoters = 12;

constexpr size_t kCountedPromptRows = 64;  // Earlier rows would have decayed to little.
constexpr float kLeastCount = 1e-9F;       // Far from the subnormals, which are slow.

}  // namespace

void UseForecast::add_layer(int experts, int active) {
  layers_.push_back({std::vector<Counts>(experts), active, 0, std::vector<int>(kRemembered * active)});
}

void UseForecast::observe(int layer, std::span<const Route> row) {
  LayerCounts& counted = layers_[layer];
  counted.most = kSlowMemory * counted.most + 1;
  for (Counts& counts : counted.experts) {
    counts.slow = std::max(kSlowMemory * counts.slow, kLeastCount);
    counts.fast = std::max(kFastMemory * counts.fast, kLeastCount);
  }
  for (size_t at = counted.rows++ % kRemembered * counted.active; const Route& route : row) {
    counted.experts[route.expert].slow += 1;
    counted.experts[route.expert].fast += 1 - kFastMemory;
    counted.recent[at++] = route.expert;
  }
}

void UseForecast::observe_pass(int layer, std::span<const Route> routes, bool is_prompt) {
  const size_t active = layers_[layer].active;
  layers_[layer].drafted.clear();
  if (!is_prompt) layers_[layer].drafted.assign(routes.begin(), routes.end());
  routes = is_prompt ? routes.last(std::min(routes.size(), kCountedPromptRows * active)) : routes.first(active);
  for (; !routes.empty(); routes = routes.subspan(active)) observe(layer, routes.first(active));
}

void UseForecast::accept(std::span<const int> rows) {
  for (int layer = 0; layer < std::ssize(layers_); ++layer) {
    const size_t active = layers_[layer].active;
    for (const int row : rows) observe(layer, std::span(layers_[layer].drafted).subspan(row * active, active));
  }
}

void UseForecast::forget() {
  for (LayerCounts& layer : layers_) {
    std::ranges::fill(layer.experts, Counts{});
    layer.most = 0;
    layer.rows = 0;
  }
}

void UseForecast::stand_at(int layer, int stride) {
  current_ = layer;
  if (layer == 0) likeness_ = {};
  const LayerCounts& here = layers_[layer];
  const int ages = static_cast<int>(std::min<int64_t>(here.rows, kRemembered));
  for (int age = 1; age < ages; ++age) {
    for (const int expert : here.row(age))
      likeness_[age] += static_cast<float>(std::ranges::count(here.row(0), expert));
  }
  if (layer % stride != 0) return;
  std::array<int, kRemembered> voters{};
  std::iota(voters.begin(), voters.end(), 0);
  std::ranges::partial_sort(voters, voters.begin() + kVoters, std::greater(), [&](int age) { return likeness_[age]; });

  all_votes_ = 0;
  for (LayerCounts& other : layers_) {
    for (Counts& counts : other.experts) counts.votes = 0;
  }
  for (const int age : std::span(voters).first(kVoters)) {
    if (age == 0) continue;
    const float share = likeness_[age] / static_cast<float>((layer + 1) * here.active);
    const float votes = share * share * share * share;
    all_votes_ += votes;
    // Later layers have yet to see the token in progress, so there this is the voter itself; elsewhere, its successor.
    for (LayerCounts& other : layers_) {
      if (other.rows < age) continue;
      for (const int expert : other.row(age - 1)) other.experts[expert].votes += votes;
    }
  }
}

float UseForecast::chance(int layer, int expert) const {
  const Counts& counts = layers_[layer].experts[expert];
  return (1 - kFastShare) * counts.slow / std::max(layers_[layer].most, 1.0F) + kFastShare * counts.fast + kLeastCount;
}

float UseForecast::next_chance(int layer, int expert) const {
  return (layers_[layer].experts[expert].votes + kVotesOfCounts * chance(layer, expert)) /
         (all_votes_ + kVotesOfCounts);
}

float UseForecast::wait(int layer, int expert) const {
  const int count = static_cast<int>(layers_.size());
  const int ahead = layer > current_ ? layer - current_ : layer - current_ + count;
  return std::max(1 - next_chance(layer, expert), 0.0F) / chance(layer, expert) +
         static_cast<float>(ahead) / static_cast<float>(count);
}

}  // namespace coppice
