#include "decode/tree_grower.h"

#include "base/system.h"

namespace coppice {
namespace {

// Chosen by replaying the replies to bench/tuning_prompts.jsonl; speed changes by under 1% for a third more or less.
constexpr float kReachFloor = 0.06F;     // Less likely nodes are not grown.
constexpr float kSecondOpinion = 0.15F;  // The worth of confirming a cheap draft before the target pays to check it.
constexpr float kEntryMargin = 1.1F;

constexpr int kMostModelRows = 16;
constexpr float kLongestRun = 2;  // Tokens that a draft pass is credited with at most, counting those it leads to.
constexpr float kFixedSizePassPrice = 0.1F;  // In tokens. A fixed size is filled however slow the draft model is.

}  // namespace

TreeGrower::TreeGrower(Drafters drafters, Sampler& sampler, const TreeBudget& budget)
    : sampler_(sampler),
      budget_(budget),
      drafters_(std::move(drafters.cheap)),
      on_outcome_(std::move(drafters.on_outcome)),
      model_costs_(drafters.model == nullptr ? WeightTraffic{} : drafters.model->traffic()) {
  if (drafters.model != nullptr) model_.emplace(*drafters.model);
  model_rows_.reserve(kMostModelRows);
  forget();
}

void TreeGrower::forget() {
  for (const auto& drafter : drafters_) drafter->forget();
  edges_with_model_ = EdgeModel(true);
  edges_without_model_ = EdgeModel(false);
  model_record_ = {};
}

void TreeGrower::follow(std::span<const TokenId> text, size_t kept) {
  text_.resize(kept);
  text_.insert(text_.end(), text.begin() + static_cast<ptrdiff_t>(kept), text.end());
  accepted_ = text.size();
  for (const auto& drafter : drafters_) drafter->follow(text, kept);
  if (model_) model_->follow(text, kept);
}

void TreeGrower::read_prompt(const PassOptions& options) {
  if (model_) model_->catch_up(options);
}

const TokenTree& TreeGrower::grow(int max_depth) {
  max_depth_ = budget_.fixed_size() == 1 ? 0 : std::min(max_depth, PassCosts::kMaxRows - 1);
  draft_.restart(text_[accepted_ - 1]);
  expand(0);
  while (true) {
    grow_cheaply();
    const auto ranked = draft_.ranked();
    const auto [size, entry_price] = budget_.choose(draft_, ranked);
    if (!model_ || !choose_model_rows(ranked, kEntryMargin * entry_price)) {
      draft_.prune(ranked.first(size), tree_, sources_);
      return tree_;
    }
    run_model();
  }
}

DraftPoint TreeGrower::point_at(int node) {
  text_.resize(accepted_);
  draft_.append_path(node, text_);
  return {text_, draft_[node].depth};
}

void TreeGrower::expand(int node) {
  if (draft_[node].depth >= max_depth_) return;
  const DraftPoint point = point_at(node);
  for (const auto& drafter : drafters_) drafter->propose(point, sampler_, draft_[node].candidates);
  edges_without_model_.score(draft_[node].candidates);
  draft_[node].expanded = true;
}

void TreeGrower::grow_cheaply() {
  for (int node = 0; (node = draft_.sprout(draft_.size() < budget_.fixed_size() ? 0 : kReachFloor)) >= 0;) expand(node);
}

// Picks the nodes for the draft model's next pass, and says whether that pass is worth its time. At a node, the model
// gains a token when the walk gets there, the cheap drafters are wrong and it is right; and it may then be
// right about the next, and so on.
bool TreeGrower::choose_model_rows(std::span<const int> ranked, float entry_price) {
  const auto price = [&](size_t rows) {
    const double seconds = model_costs_.seconds(static_cast<int>(rows));
    if (budget_.fixed_size() == 0) return budget_.price(seconds);
    return static_cast<float>(kFixedSizePassPrice * seconds / model_costs_.seconds(1));
  };
  const float skill = model_record_.skill();
  const float run = skill / std::max(1 - skill, 1 / kLongestRun);
  model_rows_.clear();
  size_t best_rows = 0;
  float best_profit = 0;
  float gain = 0;
  for (const int index : ranked) {
    const DraftTree::Node& node = draft_[index];
    if (node.reach <= entry_price || std::ssize(model_rows_) == std::min(kMostModelRows, model_->room())) break;
    if (node.model_node >= 0 || !node.expanded) continue;
    model_rows_.push_back(index);
    gain += run * (node.reach - entry_price) * (1 - node.candidates.likeliest().probability + kSecondOpinion);
    if (const float profit = gain - price(model_rows_.size()); profit > best_profit) {
      best_rows = model_rows_.size();
      best_profit = profit;
    }
  }
  model_rows_.resize(best_rows);
  return best_rows > 0;
}

void TreeGrower::run_model() {
  for (const int index : model_rows_) {
    DraftTree::Node& node = draft_[index];
    node.model_node = model_->add(node.token, index == 0 ? -1 : draft_[node.parent].model_node);
  }
  const Stopwatch watch;
  const int rows = model_->queued_rows();
  const auto logits = model_->run();
  const size_t stride = logits.size() / model_rows_.size();
  for (size_t row = 0; const int index : model_rows_) {
    const DraftPoint point = point_at(index);
    Ranking ranking = sampler_.rank(logits.subspan(stride * row++), point.text.last(point.depth), Ranking::kMaxSize);
    ranking.normalize();
    Candidates& candidates = draft_[index].candidates;
    for (const auto [token, score] : ranking.tokens()) {
      if (Candidate* candidate = candidates.entry(token)) {
        candidate->model = std::exp(std::max(score, -20.0F));
        candidate->model_first = token == ranking.tokens().front().token;
      }
    }
    edges_with_model_.score(candidates);
  }
  draft_.update_reach();
  model_costs_.observe(rows, watch.seconds());
}

void TreeGrower::learn(std::span<const float> logits, std::span<const int> path, std::span<const TokenId> picked) {
  model_record_.step_ended(draft_[0].model_node >= 0);
  for (size_t i = 0; i < path.size(); ++i) {
    DraftTree::Node& node = draft_[sources_[path[i]]];
    if (on_outcome_) on_outcome_(node.candidates, node.model_node >= 0, picked[i]);
    if (node.model_node >= 0) {
      const bool right_with_model = node.candidates.likeliest().token == picked[i];
      edges_without_model_.score(node.candidates);
      const Candidate cheap = node.candidates.likeliest();
      if (cheap.token != picked[i] || cheap.probability == 0) model_record_.tested(right_with_model);
      edges_with_model_.learn(node.candidates, picked[i]);
    }
    edges_without_model_.learn(node.candidates, picked[i]);
  }
  if (drafters_.empty()) return;
  // The likeliest nodes come last, so that theirs is what stays where two share a key.
  const size_t stride = logits.size() / tree_.size();
  for (int node = tree_.size(); node-- > 0;) {
    const DraftPoint point = point_at(sources_[node]);
    for (const auto& drafter : drafters_) drafter->observe(point.text, logits.subspan(stride * node, sampler_.vocab()));
  }
}

}  // namespace coppice
