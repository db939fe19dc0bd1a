#include "model/families/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"

namespace coppice {
namespace {

// Waves that turn few times over the original context are slowed by `factor`, fast ones are kept, the rest blended.
double stretch_long_waves(double frequency, const Config& scaling) {
  const double low = scaling.positive("low_freq_factor");
  const double high = scaling.positive("high_freq_factor");
  const double turns = scaling.positive("original_max_position_embeddings") * frequency / (2 * std::numbers::pi);
  const double kept = turns >= high ? 1 : turns <= low ? 0 : (turns - low) / (high - low);
  return frequency * (kept + (1 - kept) / scaling.positive("factor"));
}

}  // namespace

std::vector<float> rope_frequencies(const Config& config, int head_dim, const RopeDefaults& defaults) {
  const Config scaling = config.object("rope_scaling").value_or(config.object("rope_parameters").value_or(config));
  const double base = scaling.positive("rope_theta", config.positive("rope_theta", defaults.base));
  const std::string kind =
      scaling.choice(scaling.has("rope_type") ? "rope_type" : "type", {"default", "linear", "llama3", "proportional"});
  const double share =
      scaling.positive("partial_rotary_factor", config.positive("partial_rotary_factor", defaults.share));
  const int turned = static_cast<int>(head_dim * std::min(share, 1.0));
  // Proportional RoPE pairs dimensions across the whole head, and leaves the slowest pairs still.
  const int dims = kind == "proportional" ? head_dim : turned;
  if (dims % 2 != 0 || share > 1 || (dims != head_dim && defaults.share == 1)) {
    fail(ErrorKind::kUnsupported, "{}: RoPE over {} of a head's {} dimensions (partial_rotary_factor) is not supported",
         config.origin(), head_dim * share, head_dim);
  }
  std::vector<float> frequencies(dims / 2);
  for (int i = 0; i < turned / 2; ++i) {
    double frequency = std::pow(base, -2.0 * i / dims);
    if (kind == "linear") frequency /= scaling.positive("factor");
    if (kind == "proportional") frequency /= scaling.positive("factor", 1);
    if (kind == "llama3") frequency = stretch_long_waves(frequency, scaling);
    frequencies[i] = static_cast<float>(frequency);
  }
  return frequencies;
}

}  // namespace coppice
