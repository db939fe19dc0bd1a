#include "model/families/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"

namespace coppice {
namespace {

constexpr const char* kOriginalContextKey = "original_max_position_embeddings";

struct RopeTable {
  std::vector<double> frequencies;
  double scale = 1;
};

// Waves that turn few times over the original context are slowed by `factor`, fast ones are kept, the rest blended.
double stretch_long_waves(double frequency, const Config& scaling) {
  const double low = scaling.positive("low_freq_factor");
  const double high = scaling.positive("high_freq_factor");
  const double turns = scaling.positive(kOriginalContextKey) * frequency / (2 * std::numbers::pi);
  const double kept = turns >= high ? 1 : turns <= low ? 0 : (turns - low) / (high - low);
  return frequency * (kept + (1 - kept) / scaling.positive("factor"));
}

double yarn_scale(const Config& scaling, double factor) {
  const auto growth = [&](double weight) { return factor <= 1 ? 1 : 1 + 0.1 * weight * std::log(factor); };
  const double own = scaling.non_negative("mscale");
  const double all = scaling.non_negative("mscale_all_dim");
  return scaling.positive("attention_factor", own > 0 && all > 0 ? growth(own) / growth(all) : growth(1));
}

// YaRN too slows the long waves and keeps the short ones, but blends by a pair's number.
void apply_yarn(const Config& scaling, double base, int original, RopeTable& rope, ModelSpec& spec) {
  if (base <= 1) fail(ErrorKind::kCorrupt, "{}: YaRN needs a \"rope_theta\" above 1", scaling.origin());
  const double factor = scaling.positive("factor", static_cast<double>(spec.context) / original);
  const auto pairs = static_cast<double>(rope.frequencies.size());
  // The number of the pair that turns that many times over the original context.
  const auto pair_with_turns = [&](const char* key, double usual) {
    const double turns = scaling.non_negative(key);
    return pairs * std::log(original / (2 * std::numbers::pi * (turns > 0 ? turns : usual))) / std::log(base);
  };
  double last_kept = pair_with_turns("beta_fast", 32);
  double first_slowed = pair_with_turns("beta_slow", 1);
  if (scaling.flag("truncate", true)) {
    last_kept = std::floor(last_kept);
    first_slowed = std::ceil(first_slowed);
  }
  last_kept = std::max(last_kept, 0.0);
  first_slowed = std::min(first_slowed, 2 * pairs - 1);
  const double blend = first_slowed == last_kept ? 0.001 : first_slowed - last_kept;
  for (int pair = 0; double& frequency : rope.frequencies) {
    const double slowed = std::clamp((pair++ - last_kept) / blend, 0.0, 1.0);
    frequency *= 1 - slowed + slowed / factor;
  }
  rope.scale = yarn_scale(scaling, factor);
  // Qwen's instructions add YaRN to a config and leave its length as it was.
  spec.context = std::max(spec.context, static_cast<int>(std::min<double>(factor * original, kMaxContext)));
}

std::vector<double> divided_by(const Config& scaling, const char* key, std::vector<double> frequencies) {
  const std::vector<double> divisors = scaling.positives(key, frequencies.size());
  std::ranges::transform(frequencies, divisors, frequencies.begin(), std::divides());
  return frequencies;
}

// LongRoPE has one set of divisors for texts within the original context, and another for all of a longer text.
void apply_long_rope(const Config& scaling, int original, RopeTable& rope, ModelSpec& spec) {
  const double factor = scaling.positive("factor", static_cast<double>(spec.context) / original);
  rope.scale =
      scaling.positive("attention_factor", factor <= 1 ? 1 : std::sqrt(1 + std::log(factor) / std::log(original)));
  if (spec.context > original) {
    const std::vector<double> slower = divided_by(scaling, "long_factor", rope.frequencies);
    spec.long_rope = {std::exchange(spec.context, original), {slower.begin(), slower.end()}};
  }
  rope.frequencies = divided_by(scaling, "short_factor", rope.frequencies);
}

int add_rope_table(const RopeTable& rope, ModelSpec& spec) {
  const std::vector<float> frequencies(rope.frequencies.begin(), rope.frequencies.end());
  const auto scale = static_cast<float>(rope.scale);
  const int count = static_cast<int>(spec.ropes.size());
  for (int index = 0; index < count; ++index) {
    if (spec.ropes[index] == frequencies && spec.rope_scale(index) == scale) return index;
  }
  spec.ropes.push_back(frequencies);
  if (scale != 1) {
    spec.rope_scales.resize(count, 1);
    spec.rope_scales.push_back(scale);
  }
  return count;
}

}  // namespace

Config rope_settings(const Config& config) {
  return config.object("rope_scaling").value_or(config.object("rope_parameters").value_or(config));
}

int add_rope(const Config& config, int head_dim, ModelSpec& spec, const RopeDefaults& defaults) {
  const Config scaling = rope_settings(config);
  const double base = scaling.positive("rope_theta", config.positive("rope_theta", defaults.base));
  const std::string kind = scaling.choice(scaling.has("rope_type") ? "rope_type" : "type",
                                          {"default", "linear", "llama3", "proportional", "yarn", "longrope", "su"});
  const double share =
      scaling.positive("partial_rotary_factor", config.positive("partial_rotary_factor", defaults.share));
  const int turned = static_cast<int>(head_dim * std::min(share, 1.0));
  // Proportional RoPE pairs dimensions across the whole head, and leaves the slowest pairs still.
  const int dims = kind == "proportional" ? head_dim : turned;
  if (dims % 2 != 0 || share > 1 || (dims != head_dim && !defaults.may_be_partial)) {
    fail(ErrorKind::kUnsupported, "{}: RoPE over {} of a head's {} dimensions (partial_rotary_factor) is not supported",
         config.origin(), head_dim * share, head_dim);
  }
  RopeTable rope{std::vector<double>(dims / 2)};
  for (int i = 0; i < turned / 2; ++i) {
    double frequency = std::pow(base, -2.0 * i / dims);
    if (kind == "linear") frequency /= scaling.positive("factor");
    if (kind == "proportional") frequency /= scaling.positive("factor", 1);
    if (kind == "llama3") frequency = stretch_long_waves(frequency, scaling);
    rope.frequencies[i] = frequency;
  }
  const auto original = [&] {
    return config.count(kOriginalContextKey, kMaxContext,
                        scaling.count(kOriginalContextKey, kMaxContext, spec.context));
  };
  // The first Phi-3 configs call LongRoPE "su" or "yarn".
  if (kind == "longrope" || kind == "su" || (kind == "yarn" && scaling.has("long_factor"))) {
    apply_long_rope(scaling, original(), rope, spec);
  } else if (kind == "yarn") {
    apply_yarn(scaling, base, original(), rope, spec);
  }
  return add_rope_table(rope, spec);
}

int add_still_rope(int head_dim, ModelSpec& spec) { return add_rope_table({std::vector<double>(head_dim / 2)}, spec); }

}  // namespace coppice
