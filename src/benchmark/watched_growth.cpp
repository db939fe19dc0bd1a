#include "benchmark/watched_growth.h"

namespace coppice {
namespace {

class WatchedTree final : public TreeGrower {
 public:
  WatchedTree(DraftSources drafters, Sampler& sampler, const OutcomeWatcher& watcher)
      : TreeGrower(std::move(drafters), sampler), watcher_(watcher) {}

 private:
  void learn_at(DraftTree::Node& node, TokenId picked) override {
    watcher_(node.candidates, node.heard == Heard::kModel, picked);
    TreeGrower::learn_at(node, picked);
  }

  const OutcomeWatcher& watcher_;
};

class WatchedBatch final : public BatchGrower {
 public:
  WatchedBatch(DraftModel* draft, TreeBudget& budget, OutcomeWatcher watcher)
      : BatchGrower(draft, budget), watcher_(std::move(watcher)) {}

  std::unique_ptr<TreeGrower> new_tree(DraftSources drafters, Sampler& sampler) const override {
    return std::make_unique<WatchedTree>(std::move(drafters), sampler, watcher_);
  }

 private:
  OutcomeWatcher watcher_;
};

}  // namespace

Growth watched_growth(OutcomeWatcher watcher) {
  return [kept = std::move(watcher)](DraftModel* draft, TreeBudget& budget) {
    return std::make_unique<WatchedBatch>(draft, budget, kept);
  };
}

}  // namespace coppice
