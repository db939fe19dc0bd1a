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

TreeGrower::TreeGrower(DraftSources drafters, Sampler& sampler)
    : sampler_(sampler), drafters_(std::move(drafters.cheap)), model_(drafters.model) {
  if (model_ != nullptr) drafter_ = model_->new_drafter();
}

TreeGrower::Sources TreeGrower::untaught_sources() {
  return {{{EdgeModel(false)}, {EdgeModel(true)}, {EdgeModel(true)}}};
}

void TreeGrower::forget() {
  for (const auto& drafter : drafters_) drafter->forget();
  taught_ = untaught_sources();
}

void TreeGrower::follow(std::span<const TokenId> text, size_t kept) {
  text_.resize(kept);
  text_.insert(text_.end(), text.begin() + static_cast<ptrdiff_t>(kept), text.end());
  accepted_ = text.size();
  for (const auto& drafter : drafters_) drafter->follow(text, kept);
  if (model_ == nullptr) return;
  drafter_->follow(text, kept);
  for (const TokenId token : text.subspan(kept)) model_->want(token);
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
  draft_[node].expanded = true;
  propose(node);
}

void TreeGrower::propose(int node) {
  const DraftPoint point = point_at(node);
  Candidates& candidates = draft_[node].candidates;
  TokenConstraint* constraint = sampler_.constraint();
  const std::span<const TokenId> drafted = point.text.last(point.depth);
  const auto forced = constraint != nullptr ? constraint->forced(drafted) : TokenConstraint::Forced{};
  if (forced.token >= 0) {
    *candidates.entry(forced.token) = {.token = forced.token, .forced = true, .forced_for_sure = forced.is_sure};
  }
  for (const auto& drafter : drafters_) drafter->propose(point, sampler_, candidates);
  if (constraint != nullptr) {
    candidates.remove_if([&](const Candidate& candidate) { return !constraint->allows(drafted, candidate.token); });
  }
  score(draft_[node], Heard::kCheapDrafters);
  hear_marginal(node);
}

void TreeGrower::hear_marginal(int node) {
  const Shortlist* marginal = drafter_ ? drafter_->marginal(draft_[node].depth) : nullptr;
  if (marginal != nullptr) hear(node, Heard::kMarginal, *marginal);
}

void TreeGrower::score(DraftTree::Node& node, Heard heard) {
  node.heard = heard;
  source(heard).edges.score(node.candidates, node.depth);
  const Candidate likeliest = node.candidates.likeliest();
  std::fill(node.favourites.begin() + static_cast<int>(heard), node.favourites.end(),
            likeliest.probability > 0 ? likeliest.token : -1);
}

Ranking TreeGrower::rank(int node, const Shortlist& logits) {
  adjusted_ = logits;
  return sampler_.rank(adjusted_, drafted_to(node));
}

void TreeGrower::hear(int node, Heard heard, const Shortlist& logits) {
  Ranking ranking = rank(node, logits);
  Candidates& candidates = draft_[node].candidates;
  ranking.normalize();
  for (Candidate& candidate : candidates.all()) candidate.model = {};  // The model overrules a marginal.
  const float log_total = ranking.tokens().empty() ? 0 : adjusted_.log_total();
  for (const auto [token, score] : ranking.tokens()) {
    if (Candidate* candidate = candidates.entry(token)) {
      candidate->model = {.noisy = probability_of(score),
                          .plain = probability_of(adjusted_.logit_of(token) - log_total),
                          .first = token == ranking.tokens().front().token};
    }
  }
  score(draft_[node], heard);
}

void TreeGrower::grow_cheaply(int least) {
  for (int node = 0; (node = draft_.sprout(draft_.size() < least ? 0 : kReachFloor)) >= 0;) expand(node);
}

// A source gains a token when those before it are wrong and it is right; and it may then be right about the next, and
// so on.
float TreeGrower::gain(Heard heard, const DraftTree::Node& node, float longest_run) const {
  const float skill = taught_[static_cast<size_t>(heard)].record.skill();
  const float run = skill / std::max(1 - skill, 1 / longest_run);
  return run * (1 - node.candidates.likeliest().probability + kSecondOpinion);
}

// Marginals come for every depth at once, so they gain wherever the cheap drafters first go wrong.
float TreeGrower::block_gain() const {
  if (!draft_[0].expanded || !drafter_->can_draft()) return 0;
  const int depth = std::min(model_->traits().block - 1, max_depth_);
  float tokens = 0;
  for (int index = 0; index < draft_.size(); ++index) {
    const DraftTree::Node& node = draft_[index];
    if (node.depth < depth) tokens += node.reach * gain(Heard::kMarginal, node, static_cast<float>(depth - node.depth));
  }
  return tokens;
}

void TreeGrower::hear_marginals() {
  for (int node = 0; node < draft_.size(); ++node) {
    if (draft_[node].expanded) hear_marginal(node);
  }
  draft_.update_reach();
}

bool TreeGrower::model_can_judge(const DraftTree::Node& node) const {
  const DraftModel::Traits& traits = model_->traits();
  const bool ready = traits.block > 0 ? drafter_->marginal(0) != nullptr : drafter_->can_draft();
  return ready && node.expanded && node.model_node < 0 && node.depth < traits.depth;
}

float TreeGrower::model_gain(const DraftTree::Node& node) const { return gain(Heard::kModel, node, kLongestRun); }

void TreeGrower::show_model(std::span<const int> nodes) {
  for (const int index : nodes) {
    DraftTree::Node& node = draft_[index];
    node.model_node = drafter_->add(node.token, index == 0 ? -1 : draft_[node.parent].model_node);
  }
}

void TreeGrower::hear_model(std::span<const int> nodes, std::span<const Shortlist> logits) {
  for (size_t i = 0; i < nodes.size(); ++i) hear(nodes[i], Heard::kModel, logits[i]);
  draft_.update_reach();
}

void TreeGrower::announce_tree(Picker& picker) {
  if (!picker.needs_notice()) return;
  for (int node = 0; node < tree_.size(); ++node) picker.expect(sampler_, drafted_to(sources_[node]));
}

void TreeGrower::learn_at(DraftTree::Node& node, TokenId picked) {
  const auto [cheap, marginal, model] = node.favourites;
  const bool had_marginal = drafter_ && drafter_->marginal(node.depth) != nullptr && node.expanded;
  // Weaver cannot run without marginals, so they share its credit.
  if (had_marginal && cheap != picked) source(Heard::kMarginal).record.tested(model == picked);
  if (node.heard == Heard::kModel && marginal != picked) source(Heard::kModel).record.tested(model == picked);
  if (node.heard != Heard::kCheapDrafters) source(node.heard).edges.learn(node.candidates, node.depth, picked);
  source(Heard::kCheapDrafters).edges.learn(node.candidates, node.depth, picked);
}

void TreeGrower::learn(Picker& picker, int first_row, std::span<const int> path, std::span<const TokenId> picked) {
  source(Heard::kMarginal).record.step_ended(draft_[0].heard != Heard::kCheapDrafters);
  source(Heard::kModel).record.step_ended(draft_[0].heard == Heard::kModel);
  for (size_t i = 0; i < path.size(); ++i) learn_at(draft_[sources_[path[i]]], picked[i]);
  if (drafters_.empty()) return;
  const auto rankings = picker.likeliest(first_row, tree_.size(), sampler_, kObservedTokens);
  // The likeliest nodes come last, so that theirs is what stays where two share a key.
  for (int node = tree_.size(); node-- > 0;) {
    const Ranking& likeliest = rankings[node];
    const DraftPoint point = point_at(sources_[node]);
    for (const auto& drafter : drafters_) drafter->observe(point.text, likeliest);
    if (model_ == nullptr) continue;
    for (const ScoredToken& entry : likeliest.tokens()) model_->want(entry.token);
  }
}

}  // namespace coppice
