#pragma once

#include <exception>

#include "decode/decoder.h"
#include "decode/draft_costs.h"
#include "decode/tree_budget.h"

namespace coppice {

struct BatchMember {
  Decoder* decoder;
  int max_tokens;
  Emit emit;
  // What the step came to.
  int nodes = 0;     // Checked by the target, the root included.
  int accepted = 0;  // Drafted tokens that it agreed with.
  std::exception_ptr failure{};
};

struct StepTimes {
  double draft_seconds = 0;
  double pass_seconds = 0;
};

// The draft, verify and commit loop. The trees of any number of texts compete for one budget of nodes, and share each
// pass of the target and of the draft model.
class Batch {
 public:
  // See TreeBudget for `tree_size`. The draft model and the rule are those of the members' drafters.
  Batch(Model& target, DraftModel* draft, int tree_size, TreeRule rule = {});

  // Emits from 1 to `max_tokens` tokens for each of at most PassCosts::kMaxRows members, with one pass of the target.
  // What goes wrong in one member's sampling is its own failure; what it throws concerns them all.
  StepTimes step(std::span<BatchMember> members);

  TreeBudget& budget() { return budget_; }
  Picker& picker() { return picker_; }  // The target's.

 private:
  struct Place {
    int member;
    int node;
  };

  void grow(std::span<BatchMember> members);
  void draft_by_rule(std::span<BatchMember> members);
  TreeBudget::Choice grow_cheaply(std::span<BatchMember> members);
  void rank_nodes(std::span<BatchMember> members);
  float price_of(const DraftCosts& costs, int rows) const;
  bool run_blocks(std::span<BatchMember> members, float entry_price);
  size_t choose_model_rows(std::span<BatchMember> members, float entry_price);
  void run_draft_model(std::span<BatchMember> members);
  std::span<const int> nodes_of(int member, std::span<const Place> places);

  Model& target_;
  DraftModel* draft_;
  DraftModel::Traits traits_;
  TreeRule rule_;
  TreeBudget budget_;
  DraftCosts draft_costs_;
  DraftCosts block_costs_;
  Picker picker_;

  std::vector<Place> ranked_;  // All the trees' nodes by falling reach, and so the roots first.
  std::vector<const DraftTree::Node*> ranked_nodes_;
  std::vector<Place> model_rows_;
  std::vector<int> chosen_;
  std::vector<PassItem> items_;
  std::vector<ModelDrafter*> drafters_;
  std::vector<Shortlist> shortlists_;
};

}  // namespace coppice
