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

std::vector<float> rope_frequencies(const Config& config, int head_dim) {
  const Config scaling = config.object("rope_scaling").value_or(config.object("rope_parameters").value_or(config));
  const double base = scaling.positive("rope_theta", config.positive("rope_theta", 10000));
  const std::string kind = scaling.text("rope_type", scaling.text("type", "default"));
  if (kind != "default" && kind != "linear" && kind != "llama3") {
    fail(ErrorKind::kUnsupported, "{}: RoPE scaling \"{:.40}\" is not supported", config.origin(), kind);
  }
  if (head_dim % 2 != 0 ||
      scaling.positive("partial_rotary_factor", config.positive("partial_rotary_factor", 1)) != 1) {
    fail(ErrorKind::kUnsupported,
         "{}: RoPE over part of a head (an odd head_dim, or partial_rotary_factor) is not supported", config.origin());
  }
  std::vector<float> frequencies;
  for (int i = 0; i < head_dim; i += 2) {
    double frequency = std::pow(base, -static_cast<double>(i) / head_dim);
    if (kind == "linear") frequency /= scaling.positive("factor");
    if (kind == "llama3") frequency = stretch_long_waves(frequency, scaling);
    frequencies.push_back(static_cast<float>(frequency));
  }
  return frequencies;
}

}  // namespace coppice
