#include "decode/batch.h"

#include "base/system.h"

namespace coppice {
namespace {

constexpr float kEntryMargin = 1.1F;  // Chosen by replaying the replies to bench/tuning_prompts.jsonl.
constexpr size_t kMostModelRows = 16;
constexpr float kFixedSizePassPrice = 0.1F;  // In tokens. A fixed size is filled however slow the draft model is.

}  // namespace

Batch::Batch(Model& target, Model* draft, int tree_size)
    : target_(target),
      draft_(draft),
      budget_(target.traffic(), tree_size),
      draft_costs_(draft == nullptr ? WeightTraffic{} : draft->traffic()),
      picker_(target) {
  if (draft != nullptr) draft_picker_.emplace(*draft);
}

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
  const PassResult pass = target_.forward(items_, {.views_logits = false});
  picker_.take(pass.device_logits);
  const double pass_seconds = watch.seconds() - draft_seconds;

  int rows = 0;
  int tokens = 0;
  chosen_.clear();
  for (BatchMember& member : members) {
    member.nodes = member.decoder->grower().tree().size();
    try {
      const auto path = member.decoder->walk(picker_, rows, member.emit);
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
  while (true) {
    for (BatchMember& member : members) member.decoder->grower().grow_cheaply(fixed);
    rank_nodes(members);
    const auto [size, entry_price] = budget_.choose(ranked_nodes_);
    if (draft_ != nullptr && choose_model_rows(members, kEntryMargin * entry_price) > 0) {
      run_draft_model(members);
      continue;
    }
    for (int i = 0; i < std::ssize(members); ++i) {
      members[i].decoder->grower().prune(nodes_of(i, std::span(ranked_).first(size)));
    }
    return;
  }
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

// Picks the nodes for the draft model's next pass: none if that pass is not worth its time.
size_t Batch::choose_model_rows(std::span<BatchMember> members, float entry_price) {
  const auto price = [&](size_t rows) {
    const double seconds = draft_costs_.seconds(static_cast<int>(rows));
    if (budget_.fixed_size() == 0) return budget_.price(seconds);
    return static_cast<float>(kFixedSizePassPrice * seconds / draft_costs_.seconds(1));
  };
  model_rows_.clear();
  size_t best_rows = 0;
  float best_profit = 0;
  float gain = 0;
  for (size_t i = 0; i < ranked_.size() && model_rows_.size() < kMostModelRows; ++i) {
    const DraftTree::Node& node = *ranked_nodes_[i];
    if (node.reach <= entry_price) break;
    const TreeGrower& grower = members[ranked_[i].member].decoder->grower();
    const auto queued = std::ranges::count(model_rows_, ranked_[i].member, &Place::member);
    if (node.model_node >= 0 || !node.expanded || queued >= grower.model_room()) continue;
    model_rows_.push_back(ranked_[i]);
    gain += (node.reach - entry_price) * grower.model_gain(node);
    if (const float profit = gain - price(model_rows_.size()); profit > best_profit) {
      best_rows = model_rows_.size();
      best_profit = profit;
    }
  }
  model_rows_.resize(best_rows);
  return best_rows;
}

void Batch::run_draft_model(std::span<BatchMember> members) {
  items_.clear();
  draft_picker_->forget_notices();
  int rows = 0;
  for (int i = 0; i < std::ssize(members); ++i) {
    if (nodes_of(i, model_rows_).empty()) continue;
    rows += items_.emplace_back(members[i].decoder->grower().show_model(chosen_, *draft_picker_)).rows();
  }
  const Stopwatch watch;
  draft_picker_->take(draft_->forward(items_, {.views_logits = false}).device_logits);
  for (int i = 0, first_row = 0; i < std::ssize(members); ++i) {
    if (nodes_of(i, model_rows_).empty()) continue;
    members[i].decoder->grower().hear_model(chosen_, *draft_picker_, first_row);
    first_row += static_cast<int>(chosen_.size());
  }
  draft_costs_.observe(rows, watch.seconds());
}

}  // namespace coppice
