#include "decode/batch.h"

#include "base/system.h"

namespace coppice {
namespace {

constexpr float kEntryMargin = 1.1F;  // Chosen by replaying the replies to bench/tuning_prompts.jsonl.
constexpr size_t kMostModelRows = 16;
constexpr float kFixedSizePassPrice = 0.1F;  // In tokens. A fixed size is filled however slow the draft model is.

}  // namespace

Batch::Batch(Model& target, DraftModel* draft, int tree_size, TreeRule rule)
    : target_(target),
      draft_(draft),
      traits_(draft != nullptr ? draft->traits() : DraftModel::Traits{}),
      rule_(rule),
      budget_(target.traffic(), tree_size),
      draft_costs_(traits_.traffic),
      block_costs_(traits_.block_traffic),
      picker_(target) {}

StepTimes Batch::step(std::span<BatchMember> members) {
  const Stopwatch watch;
  budget_.share_among(static_cast<int>(members.size()));
  grow(members);
  const double draft_seconds = watch.seconds();

  items_.clear();
  picker_.forget_notices();
  for (BatchMember& member : members) {
    items_.push_back(member.decoder->tree_item());
    member.decoder->grower().announce_tree(picker_);
  }
  const double waited = target_.expert_stats().wait_seconds;
  const PassResult pass = target_.forward(items_, {.features = traits_.features, .views_logits = false});
  picker_.take(pass.device_logits);
  const double pass_seconds = watch.seconds() - draft_seconds;

  int rows = 0;
  int tokens = 0;
  chosen_.clear();
  for (BatchMember& member : members) {
    member.nodes = member.decoder->grower().tree().size();
    try {
      const auto path = member.decoder->walk(pass, picker_, rows, member.emit);
      for (const int node : path) chosen_.push_back(rows + node);
      member.accepted = static_cast<int>(path.size()) - 1;
    } catch (...) {
      member.failure = std::current_exception();
    }
    rows += member.nodes;
    tokens += member.accepted + 1;
  }
  std::erase(chosen_, 0);
  if (ExpertCache* experts = target_.expert_cache()) experts->accept(chosen_);
  budget_.observe(rows, pass_seconds, draft_seconds, tokens, pass.expert_bytes,
                  target_.expert_stats().wait_seconds - waited);
  return {draft_seconds, pass_seconds};
}

// The cheap drafters run ahead; each pass of the draft model then judges many of their nodes at once, so it often gains
// several levels in a pass.
void Batch::grow(std::span<BatchMember> members) {
  const int fixed = budget_.fixed_size();
  const bool may_draft = fixed == 0 || fixed > std::ssize(members);
  for (BatchMember& member : members) member.decoder->grower().restart(may_draft ? member.max_tokens - 1 : 0);
  draft_costs_.step_began();
  block_costs_.step_began();
  if (rule_) draft_by_rule(members);
  TreeBudget::Choice choice = grow_cheaply(members);
  if (draft_ != nullptr && !rule_) {
    if (run_blocks(members, choice.entry_price)) choice = grow_cheaply(members);
    while (choose_model_rows(members, kEntryMargin * choice.entry_price) > 0) {
      run_draft_model(members);
      choice = grow_cheaply(members);
    }
  }
  for (int i = 0; i < std::ssize(members); ++i) {
    members[i].decoder->grower().prune(nodes_of(i, std::span(ranked_).first(choice.size)));
  }
}

void Batch::draft_by_rule(std::span<BatchMember> members) {
  run_blocks(members, 0);
  // No node of a later round could be among the best.
  for (int round = 0; round < std::min(rule_.rounds, budget_.fixed_size() - 1); ++round) {
    model_rows_.clear();
    for (int i = 0; i < std::ssize(members); ++i) {
      for (const int node : members[i].decoder->grower().next_round()) model_rows_.push_back({i, node});
    }
    if (!model_rows_.empty()) run_draft_model(members);
  }
}

TreeBudget::Choice Batch::grow_cheaply(std::span<BatchMember> members) {
  for (BatchMember& member : members) {
    TreeGrower& grower = member.decoder->grower();
    grower.grow_cheaply(budget_.fixed_size() + (rule_ ? grower.drafts().size() - 1 : 0));
  }
  rank_nodes(members);
  return budget_.choose(ranked_nodes_);
}

void Batch::rank_nodes(std::span<BatchMember> members) {
  const auto node_at = [&](const Place& place) {
    return &members[place.member].decoder->grower().drafts()[place.node];
  };
  ranked_.clear();
  for (int i = 0; i < std::ssize(members); ++i) {
    for (int node = 0; node < members[i].decoder->grower().drafts().size(); ++node) ranked_.push_back({i, node});
  }
  std::ranges::sort(ranked_, {},
                    [&](const Place& place) { return std::tuple(-node_at(place)->reach, place.node, place.member); });
  ranked_nodes_.resize(ranked_.size());
  std::ranges::transform(ranked_, ranked_nodes_.begin(), node_at);
}

std::span<const int> Batch::nodes_of(int member, std::span<const Place> places) {
  chosen_.clear();
  for (const Place& place : places) {
    if (place.member == member) chosen_.push_back(place.node);
  }
  return chosen_;
}

float Batch::price_of(const DraftCosts& costs, int rows) const {
  if (budget_.fixed_size() == 0) return budget_.price(costs.seconds(rows));
  return static_cast<float>(kFixedSizePassPrice * costs.single_passes(rows));
}

// Makes marginals for the texts in which they are worth their time, and says whether there were any.
bool Batch::run_blocks(std::span<BatchMember> members, float entry_price) {
  if (traits_.block == 0) return false;
  std::vector<std::pair<float, TreeGrower*>> gains;
  for (BatchMember& member : members) {
    TreeGrower& grower = member.decoder->grower();
    if (const float gain = grower.block_gain() * (1 - entry_price); gain > 0) gains.emplace_back(gain, &grower);
  }
  std::ranges::stable_sort(gains, std::greater(), [](const auto& entry) { return entry.first; });
  size_t best = 0;
  float best_profit = 0;
  float gain = 0;
  for (size_t texts = 1; texts <= gains.size(); ++texts) {
    gain += gains[texts - 1].first;
    const float profit = gain - price_of(block_costs_, static_cast<int>(texts) * traits_.block);
    if (!rule_ && profit <= best_profit) continue;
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
size_t Batch::choose_model_rows(std::span<BatchMember> members, float entry_price) {
  model_rows_.clear();
  size_t best_rows = 0;
  float best_profit = 0;
  float gain = 0;
  for (size_t i = 0; i < ranked_.size() && model_rows_.size() < kMostModelRows; ++i) {
    const DraftTree::Node& node = *ranked_nodes_[i];
    if (node.reach <= entry_price) break;
    const TreeGrower& grower = members[ranked_[i].member].decoder->grower();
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

void Batch::run_draft_model(std::span<BatchMember> members) {
  drafters_.clear();
  for (int i = 0; i < std::ssize(members); ++i) {
    if (nodes_of(i, model_rows_).empty()) continue;
    members[i].decoder->grower().show_model(chosen_);
    drafters_.push_back(members[i].decoder->grower().model());
  }
  const Stopwatch watch;
  shortlists_.resize(std::max(shortlists_.size(), model_rows_.size()));
  auto shortlists = std::span(shortlists_).first(model_rows_.size());
  const int rows = draft_->run(drafters_, shortlists);
  for (int i = 0; i < std::ssize(members); ++i) {
    if (nodes_of(i, model_rows_).empty()) continue;
    members[i].decoder->grower().hear_model(chosen_, shortlists);
    shortlists = shortlists.subspan(chosen_.size());
  }
  draft_costs_.observe(rows, watch.seconds());
}

}  // namespace coppice
