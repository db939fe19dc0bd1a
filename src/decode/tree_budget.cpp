#include "decode/tree_budget.h"

#include <algorithm>
#include <bit>

#include "base/error.h"

namespace coppice {
namespace {

constexpr double kRateMemory = 0.98;  // Per step.
constexpr double kFirstSteps = 6;     // The weight of the first guess,
constexpr double kFirstGain = 1;  // and the guess: the tokens that drafts add to a step, however many texts share it.

constexpr double kWaitMemory = 0.8;
constexpr double kRejectedReads = 1.3;  // A rejected row's experts also evict some that must be read again.

// Reaching a node yields the token after it. One that the drafters already foresee could be had cheaply in the next
// step, while one that they cannot would cost a pass of its own. Chosen by replaying bench/tuning_prompts.jsonl.
constexpr float kForeseenWorth = 0.7F;
constexpr float kUnforeseenBonus = 0.8F;
constexpr float kDoubtLeftByModel = 0.45F;  // Of the cheap drafters' doubt, where the draft model has yet to look.

float worth(const DraftTree::Node& node) {
  const float doubt =
      (1 - node.candidates.likeliest().probability) * (node.heard == Heard::kCheapDrafters ? kDoubtLeftByModel : 1);
  return node.reach * (kForeseenWorth + kUnforeseenBonus * doubt);
}

}  // namespace

TreeBudget::TreeBudget(const WeightTraffic& target, int fixed_size, bool few_sizes)
    : costs_(target), few_sizes_(few_sizes) {
  fix_size(fixed_size);
  forget_rate();
}

void TreeBudget::fix_size(int size) {
  if (size < 0 || size > PassCosts::kMaxRows) {
    fail(ErrorKind::kInvalidArgument, "the tree size must be from 1 to {}, not {}", PassCosts::kMaxRows, size);
  }
  fixed_size_ = size;
}

int TreeBudget::least_size(int nodes) const {
  if (!few_sizes_) return nodes;
  return std::min(static_cast<int>(std::bit_ceil<unsigned>(nodes)), PassCosts::kMaxRows);
}

void TreeBudget::forget_rate() {
  for (size_t texts = 1; texts < rates_.size(); ++texts) {
    rates_[texts] = {kFirstSteps * (1 + kFirstGain / static_cast<double>(texts)), kFirstSteps};
  }
}

float TreeBudget::price(double seconds) const {
  const double speed_up = std::max(rates_[texts_].tokens / rates_[texts_].time, 1.0);
  return static_cast<float>(speed_up * texts_ * seconds / costs_.seconds(texts_));
}

TreeBudget::Choice TreeBudget::choose(std::span<const DraftTree::Node* const> ranked) const {
  const int wanted = fixed_size_ > 0 ? std::max(fixed_size_, texts_) : PassCosts::kMaxRows;
  const int most = std::min(static_cast<int>(ranked.size()), wanted);
  const auto weakest = [&](int size) { return ranked[size - 1]->reach; };
  if (fixed_size_ > 0) return {most, most < wanted ? 0 : weakest(most)};

  if (std::isinf(row_wait_)) return {texts_, 1};

  const float wasted_wait = price(kRejectedReads * row_wait_);
  int best = texts_;
  float best_profit = 0;
  float tokens = 0;
  for (int size = texts_ + 1; size <= most; ++size) {
    tokens += worth(*ranked[size - 1]) - (1 - weakest(size)) * wasted_wait;
    const float profit = tokens - price(costs_.seconds(size) - costs_.seconds(texts_));
    if (profit > best_profit && (!few_sizes_ || std::has_single_bit<unsigned>(size))) {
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
  Rate& rate = rates_[texts_];
  const double seconds = costs_.seconds(nodes) + draft_seconds + (nodes - tokens) * row_wait;
  rate.tokens = kRateMemory * rate.tokens + static_cast<double>(tokens) / texts_;
  rate.time = kRateMemory * rate.time + seconds / costs_.seconds(texts_);
}

}  // namespace coppice
