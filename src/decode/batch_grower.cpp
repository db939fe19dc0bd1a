#include "decode/batch_grower.h"

#include "base/system.h"

namespace coppice {
namespace {

constexpr float kEntryMargin = 1.1F;  // Chosen by replaying the replies to bench/tuning_prompts.jsonl.
constexpr size_t kMostModelRows = 16;
constexpr float kFixedSizePassPrice = 0.1F;  // In tokens. A fixed size is filled however slow the draft model is.

}  // namespace

BatchGrower::BatchGrower(DraftModel* draft, TreeBudget& budget)
    : budget_(budget),
      draft_(draft),
      traits_(draft != nullptr ? draft->traits() : DraftModel::Traits{}),
      draft_costs_(traits_.traffic),
      block_costs_(traits_.block_traffic) {}

std::unique_ptr<TreeGrower> BatchGrower::new_tree(DraftSources drafters, Sampler& sampler) const {
  return std::make_unique<TreeGrower>(std::move(drafters), sampler);
}

void BatchGrower::grow(std::span<const Tree> trees) {
  trees_ = trees;
  const int fixed = budget_.fixed_size();
  const bool may_draft = fixed == 0 || fixed > std::ssize(trees);
  for (const Tree& tree : trees) tree.grower->restart(may_draft ? tree.max_tokens - 1 : 0);
  draft_costs_.step_began();
  block_costs_.step_began();
  const int size = draft().size;
  for (int i = 0; i < std::ssize(trees); ++i) trees[i].grower->prune(nodes_of(i, std::span(ranked_).first(size)));
}

// The cheap drafters run ahead; each pass of the draft model then judges many of their nodes at once, so it often gains
// several levels in a pass.
TreeBudget::Choice BatchGrower::draft() {
  TreeBudget::Choice choice = grow_cheaply();
  if (draft_ == nullptr) return choice;
  if (run_blocks(choice.entry_price)) choice = grow_cheaply();
  while (choose_model_rows(kEntryMargin * choice.entry_price) > 0) {
    run_draft_model();
    choice = grow_cheaply();
  }
  return choice;
}

TreeBudget::Choice BatchGrower::grow_cheaply() {
  for (const Tree& tree : trees_) {
    tree.grower->grow_cheaply(budget_.fixed_size());
    if (budget_.fixed_size() == 0) tree.grower->grow_cheaply(budget_.least_size(tree.grower->drafts().size()));
  }
  rank_nodes();
  return budget_.choose(ranked_nodes_);
}

void BatchGrower::rank_nodes() {
  const auto node_at = [&](const Place& place) { return &trees_[place.member].grower->drafts()[place.node]; };
  ranked_.clear();
  for (int i = 0; i < std::ssize(trees_); ++i) {
    for (int node = 0; node < trees_[i].grower->drafts().size(); ++node) ranked_.push_back({i, node});
  }
  std::ranges::sort(ranked_, {},
                    [&](const Place& place) { return std::tuple(-node_at(place)->reach, place.node, place.member); });
  ranked_nodes_.resize(ranked_.size());
  std::ranges::transform(ranked_, ranked_nodes_.begin(), node_at);
}

std::span<const int> BatchGrower::nodes_of(int member, std::span<const Place> places) {
  chosen_.clear();
  for (const Place& place : places) {
    if (place.member == member) chosen_.push_back(place.node);
  }
  return chosen_;
}

float BatchGrower::price_of(const DraftCosts& costs, int rows) const {
  if (budget_.fixed_size() == 0) return budget_.price(costs.seconds(rows));
  return static_cast<float>(kFixedSizePassPrice * costs.single_passes(rows));
}

// Makes marginals for the texts in which they are worth their time, and says whether there were any.
bool BatchGrower::run_blocks(float entry_price) {
  if (traits_.block == 0) return false;
  std::vector<std::pair<float, TreeGrower*>> gains;
  for (const Tree& tree : trees_) {
    TreeGrower& grower = *tree.grower;
    if (const float gain = grower.block_gain() * (1 - entry_price); gain > 0) gains.emplace_back(gain, &grower);
  }
  std::ranges::stable_sort(gains, std::greater(), [](const auto& entry) { return entry.first; });
  size_t best = 0;
  float best_profit = 0;
  float gain = 0;
  for (size_t texts = 1; texts <= gains.size(); ++texts) {
    gain += gains[texts - 1].first;
    const float profit = gain - price_of(block_costs_, static_cast<int>(texts) * traits_.block);
    if (profit <= best_profit) continue;
    best = texts;
    best_profit = profit;
  }
  if (best == 0) return false;
  gains.resize(best);
  drafters_.clear();
  for (const auto& entry : gains) drafters_.push_back(entry.second->model());
  const Stopwatch watch;
  draft_->run_blocks(drafters_);
  for (const auto& entry : gains) entry.second->hear_marginals();
  block_costs_.observe(static_cast<int>(best) * traits_.block, watch.seconds());
  return true;
}

// Picks the nodes for the draft model's next pass: none if that pass is not worth its time.
size_t BatchGrower::choose_model_rows(float entry_price) {
  model_rows_.clear();
  size_t best_rows = 0;
  float best_profit = 0;
  float gain = 0;
  for (size_t i = 0; i < ranked_.size() && model_rows_.size() < kMostModelRows; ++i) {
    const DraftTree::Node& node = *ranked_nodes_[i];
    if (node.reach <= entry_price) break;
    const TreeGrower& grower = *trees_[ranked_[i].member].grower;
    const auto queued = std::ranges::count(model_rows_, ranked_[i].member, &Place::member);
    if (!grower.model_can_judge(node) || queued >= grower.model()->room()) continue;
    model_rows_.push_back(ranked_[i]);
    gain += (node.reach - entry_price) * grower.model_gain(node);
    if (const float profit = gain - price_of(draft_costs_, static_cast<int>(model_rows_.size()));
        profit > best_profit) {
      best_rows = model_rows_.size();
      best_profit = profit;
    }
  }
  model_rows_.resize(best_rows);
  return best_rows;
}

void BatchGrower::run_draft_model() {
  drafters_.clear();
  for (int i = 0; i < std::ssize(trees_); ++i) {
    if (nodes_of(i, model_rows_).empty()) continue;
    trees_[i].grower->show_model(chosen_);
    drafters_.push_back(trees_[i].grower->model());
  }
  const Stopwatch watch;
  shortlists_.resize(std::max(shortlists_.size(), model_rows_.size()));
  auto shortlists = std::span(shortlists_).first(model_rows_.size());
  const int rows = draft_->run(drafters_, shortlists);
  for (int i = 0; i < std::ssize(trees_); ++i) {
    if (nodes_of(i, model_rows_).empty()) continue;
    trees_[i].grower->hear_model(chosen_, shortlists);
    shortlists = shortlists.subspan(chosen_.size());
  }
  draft_costs_.observe(rows, watch.seconds());
}

}  // namespace coppice
