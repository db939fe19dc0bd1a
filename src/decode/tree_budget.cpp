#include "decode/tree_budget.h"

#include <algorithm>

#include "base/error.h"

namespace coppice {
namespace {

constexpr double kRateMemory = 0.98;  // Per step.
constexpr double kFirstSteps = 6;     // The weight of the first guess,
constexpr double kFirstSpeedUp = 2;   // and the guess.

constexpr double kWaitMemory = 0.8;
constexpr double kRejectedReads = 1.3;  // A rejected row's experts also evict some that must be read again.

// Reaching a node yields the token after it. One that the drafters already foresee could be had cheaply in the next
// step, while one that they cannot would cost a pass of its own. Chosen by replaying bench/tuning_prompts.jsonl.
constexpr float kForeseenWorth = 0.7F;
constexpr float kUnforeseenBonus = 0.8F;
constexpr float kDoubtLeftByModel = 0.45F;  // Of the cheap drafters' doubt, where the draft model has yet to look.

float worth(const DraftTree::Node& node) {
  const float doubt = (1 - node.candidates.likeliest().probability) * (node.model_node < 0 ? kDoubtLeftByModel : 1);
  return node.reach * (kForeseenWorth + kUnforeseenBonus * doubt);
}

}  // namespace

TreeBudget::TreeBudget(const WeightTraffic& target, int fixed_size) : costs_(target) {
  fix_size(fixed_size);
  forget_rate();
}

void TreeBudget::fix_size(int size) {
  if (size < 0 || size > PassCosts::kMaxRows) {
    fail(ErrorKind::kInvalidArgument, "the tree size must be from 1 to {}, not {}", PassCosts::kMaxRows, size);
  }
  fixed_size_ = size;
}

void TreeBudget::forget_rate() {
  time_ = kFirstSteps;
  tokens_ = kFirstSteps * kFirstSpeedUp;
}

float TreeBudget::price(double seconds) const {
  return static_cast<float>(std::max(tokens_ / time_, 1.0) * seconds / costs_.seconds(1));
}

TreeBudget::Choice TreeBudget::choose(const DraftTree& tree, std::span<const int> ranked) const {
  const int most = std::min(static_cast<int>(ranked.size()), fixed_size_ > 0 ? fixed_size_ : PassCosts::kMaxRows);
  const auto weakest = [&](int size) { return tree[ranked[size - 1]].reach; };
  if (fixed_size_ > 0) return {most, most < fixed_size_ ? 0 : weakest(most)};

  if (std::isinf(row_wait_)) return {1, 1};

  const float wasted_wait = price(kRejectedReads * row_wait_);
  int best = 1;
  float best_profit = 0;
  float tokens = 0;
  for (int size = 2; size <= most; ++size) {
    tokens += worth(tree[ranked[size - 1]]) - (1 - weakest(size)) * wasted_wait;
    const float profit = tokens - price(costs_.seconds(size) - costs_.seconds(1));
    if (profit > best_profit) {
      best = size;
      best_profit = profit;
    }
  }
  // A newcomer either makes the tree larger or takes the weakest node's place.
  const float growing = (price(costs_.seconds(best + 1) - costs_.seconds(best)) + wasted_wait) / (1 + wasted_wait);
  return {best, std::min(weakest(best), growing)};
}

void TreeBudget::observe(int nodes, double pass_seconds, double draft_seconds, int tokens, uint64_t expert_bytes,
                         double wait_seconds) {
  costs_.observe(nodes, pass_seconds - wait_seconds, expert_bytes);
  const double row_wait = wait_seconds / nodes;
  row_wait_ = std::isinf(row_wait_) ? row_wait : std::lerp(row_wait, row_wait_, kWaitMemory);
  tokens_ = kRateMemory * tokens_ + tokens;
  time_ =
      kRateMemory * time_ + (costs_.seconds(nodes) + draft_seconds + (nodes - tokens) * row_wait) / costs_.seconds(1);
}

}  // namespace coppice
