#include "benchmark/rule_growth.h"

#include "base/error.h"

namespace coppice {
namespace {

class RuledTree final : public TreeGrower {
 public:
  RuledTree(DraftModel* model, Sampler& sampler, TreeRule rule) : TreeGrower({{}, model}, sampler), rule_(rule) {}

  // Any of the nodes that rounds have added may yet give way to a better one.
  void grow_cheaply(int least) override {
    const int size = least + draft_.size() - 1;
    for (int node = 0; (node = draft_.sprout(draft_.size() < size ? 0 : 1)) >= 0;) expand(node);
  }

  void hear_marginals() override {
    if (rule_.rounds == 0) TreeGrower::hear_marginals();
  }

  // Adds the nodes that the next round may want, and returns those that it does.
  std::vector<int> next_round() {
    for (int fresh = 0, node = 0; fresh < rule_.width && (node = draft_.sprout(0)) >= 0;) {
      expand(node);
      fresh += model_can_judge(draft_[node]) ? 1 : 0;
    }
    std::vector<int> nodes;
    for (int node = 0; node < draft_.size(); ++node) {
      if (model_can_judge(draft_[node])) nodes.push_back(node);
    }
    std::ranges::stable_sort(nodes, std::greater(), [&](int node) { return draft_[node].reach; });
    nodes.resize(std::min<size_t>(nodes.size(), std::min(rule_.width, model()->room())));
    return nodes;
  }

 private:
  void propose(int node) override {
    if (rule_.rounds == 0) hear_marginal(node);
  }

  void hear(int node, Heard /*heard*/, const Shortlist& logits) override {
    const Ranking ranking = rank(node, logits);
    const auto best = ranking.tokens().first(std::min<size_t>(rule_.width, ranking.tokens().size()));
    const float log_total = best.empty() ? 0 : logits.log_total();
    for (const auto [token, score] : best) {
      draft_[node].candidates.entry(token)->probability = probability_of(logits.logit_of(token) - log_total);
    }
  }

  TreeRule rule_;
};

class RuledBatch final : public BatchGrower {
 public:
  RuledBatch(DraftModel* draft, TreeBudget& budget, TreeRule rule) : BatchGrower(draft, budget), rule_(rule) {
    if (draft == nullptr || budget.fixed_size() == 0) {
      fail(ErrorKind::kInvalidArgument, "a tree rule needs a draft model and a tree size");
    }
    if (rule.rounds == 0 ? draft->traits().block == 0 : draft->traits().depth == 0) {
      fail(ErrorKind::kInvalidArgument, "a tree rule has no rounds for DFlash's marginals, and some for anything else");
    }
  }

  std::unique_ptr<TreeGrower> new_tree(DraftSources drafters, Sampler& sampler) const override {
    return std::make_unique<RuledTree>(drafters.model, sampler, rule_);
  }

 private:
  float price_of(const DraftCosts& /*costs*/, int /*rows*/) const override { return 0; }

  TreeBudget::Choice draft() override {
    run_blocks(0);
    // No node of a later round could be among the best.
    for (int round = 0; round < std::min(rule_.rounds, budget_.fixed_size() - 1); ++round) {
      model_rows_.clear();
      for (int i = 0; i < std::ssize(trees_); ++i) {
        for (const int node : static_cast<RuledTree*>(trees_[i].grower)->next_round()) model_rows_.push_back({i, node});
      }
      if (!model_rows_.empty()) run_draft_model();
    }
    return grow_cheaply();
  }

  TreeRule rule_;
};

}  // namespace

Growth growth_by(TreeRule rule) {
  return [rule](DraftModel* draft, TreeBudget& budget) { return std::make_unique<RuledBatch>(draft, budget, rule); };
}

}  // namespace coppice
