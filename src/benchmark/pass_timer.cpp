#include "benchmark/pass_timer.h"

#include <algorithm>

#include "base/hash.h"
#include "base/system.h"
#include "benchmark/lone_decoder.h"

namespace coppice {
namespace {

constexpr std::array kTimedSizes = {1, 2, 4, 8, 16, 32};
constexpr int kPlainTokensPerRepeat = 8;
constexpr int kWarmingRepeats = 4;  // In which a GPU captures its steps.

// Proposes anything, so that a timed tree is full even where the real drafters have nothing to say.
class FillerDrafter final : public Drafter {
 public:
  void propose(const DraftPoint& point, const Sampler& sampler, Candidates& candidates) override {
    for (int i = 0; i < 2; ++i) {
      const auto token = static_cast<TokenId>(hash_append(point.text.back(), i) % sampler.vocab());
      // A candidate with no evidence at all would be given no chance.
      if (Candidate* candidate = candidates.entry(token)) candidate->recycled[0] += 0.01F;
    }
  }
};

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

}  // namespace

PassTimings time_passes(Model& target, int vocab, DraftSources drafters, const Growth& growth, int prompt_tokens,
                        int repeats) {
  std::vector<TokenId> prompt(prompt_tokens);
  for (size_t i = 0; i < prompt.size(); ++i) prompt[i] = static_cast<TokenId>(mix64(i + 1) % vocab);
  const auto go_on = [](const Settled& /*token*/) { return true; };
  const auto stop = [](const Settled& /*token*/) { return false; };
  const Sampling greedy{.temperature = 0};
  const bool on_gpu = target.backend().device().is_gpu;

  PassTimings timings;
  std::vector<double> prefill;
  std::vector<double> plain;
  {
    LoneDecoder decoder(target, vocab, {}, 1);
    for (int i = 0; i < repeats; ++i) {
      const ExpertStats before = target.expert_stats();
      // On a CPU a long prompt's time hardly varies, and repeating it would take minutes.
      if (i == 0 || prompt_tokens <= 1024 || on_gpu) {
        const Stopwatch reading;
        decoder.start(prompt, greedy, go_on);
        prefill.push_back(reading.seconds());
      }
      const ExpertStats between = target.expert_stats();
      const Stopwatch decoding;
      for (int token = 0; token < kPlainTokensPerRepeat; ++token) decoder.step(1, go_on);
      plain.push_back(decoding.seconds());
      timings.prefill_experts = timings.prefill_experts + (between - before);
      timings.decode_experts = timings.decode_experts + (target.expert_stats() - between);
    }
  }

  std::map<int, std::vector<double>> passes;
  std::map<int, std::vector<double>> steps;
  drafters.cheap.push_back(std::make_unique<FillerDrafter>());
  LoneDecoder decoder(target, vocab, std::move(drafters), 1, growth);
  decoder.start(prompt, greedy, go_on);
  for (int i = on_gpu ? -kWarmingRepeats : 0; i < repeats; ++i) {
    for (const int size : kTimedSizes) {
      decoder.budget().fix_size(size);
      const Stopwatch watch;
      const Step step = decoder.step(size, stop);
      if (i < 0 || step.nodes < size) continue;  // A rule may be unable to fill the tree.
      steps[size].push_back(watch.seconds());
      passes[size].push_back(step.times.pass_seconds);
    }
  }

  timings.prefill_tok_s = prompt_tokens / median(prefill);
  timings.decode_tok_s = kPlainTokensPerRepeat / median(plain);
  for (const auto& [size, seconds] : passes) timings.pass_ms[size] = 1000 * median(seconds);
  for (const auto& [size, seconds] : steps) timings.step_ms[size] = 1000 * median(seconds);
  return timings;
}

}  // namespace coppice
