#include "experts/use_forecast.h"

#include <algorithm>

namespace coppice {
namespace {

// Chosen by replaying a trace of Qwen3-30B-A3B, which no benchmark uses.
constexpr float kSlowMemory = 0.97F;
constexpr float kFastMemory = 0.25F;
constexpr float kFastShare = 0.27F;

constexpr float kLeastCount = 1e-9F;  // Far from the subnormals, which are slow.

}  // namespace

void UseForecast::add_layer(int experts) { layers_.emplace_back().experts.resize(experts); }

void UseForecast::observe(int layer, std::span<const Route> row) {
  auto& [experts, most] = layers_[layer];
  most = kSlowMemory * most + 1;
  for (Counts& counts : experts) {
    counts = {std::max(kSlowMemory * counts.slow, kLeastCount), std::max(kFastMemory * counts.fast, kLeastCount)};
  }
  for (const Route& route : row) {
    experts[route.expert].slow += 1;
    experts[route.expert].fast += 1 - kFastMemory;
  }
}

void UseForecast::forget() {
  for (LayerCounts& layer : layers_) {
    std::ranges::fill(layer.experts, Counts{});
    layer.most = 0;
  }
}

float UseForecast::wait(int layer, int expert, int current_layer) const {
  const auto& [experts, most] = layers_[layer];
  const auto [slow, fast] = experts[expert];
  const float chance = (1 - kFastShare) * slow / std::max(most, 1.0F) + kFastShare * fast + kLeastCount;
  const int count = static_cast<int>(layers_.size());
  const int ahead = layer > current_layer ? layer - current_layer : layer - current_layer + count;
  return 1 / chance - 1 + static_cast<float>(ahead) / static_cast<float>(count);
}

}  // namespace coppice
