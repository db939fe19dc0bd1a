#include "decode/batch.h"

#include "base/system.h"

namespace coppice {

Batch::Batch(Model& target, DraftModel* draft, int tree_size, const Growth& growth)
    : target_(target),
      features_(draft != nullptr ? draft->traits().features : Features{}),
      budget_(target.traffic(), tree_size,
              target.backend().device().records_steps && target.stage_count() == 1 && !target.spec().has_experts()),
      grower_(growth ? growth(draft, budget_) : std::make_unique<BatchGrower>(draft, budget_)),
      picker_(target) {}

StepTimes Batch::step(std::span<BatchMember> members) {
  const Stopwatch watch;
  budget_.share_among(static_cast<int>(members.size()));
  trees_.clear();
  for (BatchMember& member : members) trees_.push_back({&member.decoder->grower(), member.max_tokens});
  grower_->grow(trees_);
  const double draft_seconds = watch.seconds();

  items_.clear();
  picker_.forget_notices();
  int all_rows = 0;
  for (BatchMember& member : members) {
    items_.push_back(member.decoder->tree_item());
    all_rows += items_.back().logit_rows;
    member.decoder->grower().announce_tree(picker_);
  }
  const double waited = target_.expert_stats().wait_seconds;
  const PassResult pass = target_.forward(items_, {.features = features_, .views_logits = false});
  picker_.take(pass.device_logits, all_rows);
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

}  // namespace coppice
