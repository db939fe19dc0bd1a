#include "decode/tree_grower.h"

#include "decode/pass_costs.h"

namespace coppice {
namespace {

// Chosen by replaying the replies to bench/tuning_prompts.jsonl; speed changes by under 1% for a third more or less.
constexpr float kReachFloor = 0.06F;     // Less likely nodes are not grown.
constexpr float kSecondOpinion = 0.15F;  // The worth of confirming a cheap draft before the target pays to check it.

constexpr int kObservedTokens = 5;
constexpr float kLongestRun = 2;  // Tokens that a draft pass is credited with at most, counting those it leads to.

}  // namespace

TreeGrower::TreeGrower(Drafters drafters, Sampler& sampler)
    : sampler_(sampler), drafters_(std::move(drafters.cheap)), on_outcome_(std::move(drafters.on_outcome)) {
  if (drafters.model != nullptr) model_.emplace(*drafters.model);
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

void TreeGrower::restore(std::optional<Sequence> state) {
  if (model_) model_->restore(std::move(state));
}

void TreeGrower::restart(int max_depth) {
  max_depth_ = std::min(max_depth, PassCosts::kMaxRows - 1);
  draft_.restart(text_[accepted_ - 1]);
  expand(0);
}

DraftPoint TreeGrower::point_at(int node) {
  text_.resize(accepted_);
  draft_.append_path(node, text_);
  return {text_, draft_[node].depth};
}

std::span<const TokenId> TreeGrower::drafted_to(int node) { return point_at(node).text.last(draft_[node].depth); }

void TreeGrower::expand(int node) {
  if (draft_[node].depth >= max_depth_) return;
  const DraftPoint point = point_at(node);
  Candidates& candidates = draft_[node].candidates;
  const TokenConstraint::Next next = sampler_.allowed(point.text.last(point.depth));
  if (next.forced >= 0) {
    *candidates.entry(next.forced) = {.token = next.forced, .forced = true, .forced_for_sure = next.forced_for_sure};
  }
  for (const auto& drafter : drafters_) drafter->propose(point, sampler_, candidates);
  candidates.remove_if([&](const Candidate& candidate) { return !next.allows(candidate.token); });
  edges_without_model_.score(candidates);
  draft_[node].expanded = true;
}

void TreeGrower::grow_cheaply(int least) {
  for (int node = 0; (node = draft_.sprout(draft_.size() < least ? 0 : kReachFloor)) >= 0;) expand(node);
}

// The model gains a token when the cheap drafters are wrong and it is right; and it may then be right about the next,
// and so on.
float TreeGrower::model_gain(const DraftTree::Node& node) const {
  const float skill = model_record_.skill();
  const float run = skill / std::max(1 - skill, 1 / kLongestRun);
  return run * (1 - node.candidates.likeliest().probability + kSecondOpinion);
}

PassItem TreeGrower::show_model(std::span<const int> nodes, Picker& picker) {
  for (const int index : nodes) {
    if (picker.needs_notice()) picker.expect(sampler_, drafted_to(index));
    DraftTree::Node& node = draft_[index];
    node.model_node = model_->add(node.token, index == 0 ? -1 : draft_[node.parent].model_node);
  }
  return model_->take_item();
}

void TreeGrower::hear_model(std::span<const int> nodes, Picker& picker, int first_row) {
  for (int row = first_row; const int index : nodes) {
    Ranking ranking = picker.rank(row++, sampler_, drafted_to(index));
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
}

void TreeGrower::announce_tree(Picker& picker) {
  if (!picker.needs_notice()) return;
  for (int node = 0; node < tree_.size(); ++node) picker.expect(sampler_, drafted_to(sources_[node]));
}

void TreeGrower::learn(Picker& picker, int first_row, std::span<const int> path, std::span<const TokenId> picked) {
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
  for (int node = tree_.size(); node-- > 0;) {
    const Ranking likeliest = picker.likeliest(first_row + node, sampler_, kObservedTokens);
    const DraftPoint point = point_at(sources_[node]);
    for (const auto& drafter : drafters_) drafter->observe(point.text, likeliest);
  }
}

}  // namespace coppice
