#pragma once

#include <functional>

#include "decode/draft_costs.h"
#include "decode/tree_budget.h"
#include "decode/tree_grower.h"

namespace coppice {

// Grows the trees of a batch's texts. They compete for one budget of nodes, and share each pass of the draft model.
class BatchGrower {
 public:
  struct Tree {
    TreeGrower* grower;
    int max_tokens;
  };

  BatchGrower(DraftModel* draft, TreeBudget& budget);
  virtual ~BatchGrower() = default;

  virtual std::unique_ptr<TreeGrower> new_tree(DraftSources drafters, Sampler& sampler) const;
  // Leaves each with the nodes that the target is to check.
  void grow(std::span<const Tree> trees);

 protected:
  struct Place {
    int member;
    int node;
  };

  // Adds nodes to the trees, and ends with grow_cheaply, which ranks them.
  virtual TreeBudget::Choice draft();
  virtual float price_of(const DraftCosts& costs, int rows) const;  // In tokens.

  TreeBudget::Choice grow_cheaply();
  bool run_blocks(float entry_price);
  void run_draft_model();  // On `model_rows_`.

  TreeBudget& budget_;
  std::span<const Tree> trees_;
  std::vector<Place> model_rows_;

 private:
  void rank_nodes();
  size_t choose_model_rows(float entry_price);
  std::span<const int> nodes_of(int member, std::span<const Place> places);

  DraftModel* draft_;
  DraftModel::Traits traits_;
  DraftCosts draft_costs_;
  DraftCosts block_costs_;

  std::vector<Place> ranked_;  // All the trees' nodes by falling reach, and so the roots first.
  std::vector<const DraftTree::Node*> ranked_nodes_;
  std::vector<int> chosen_;
  std::vector<DraftSession*> drafters_;
  std::vector<Shortlist> shortlists_;
};

// Makes a batch's grower. An empty one stands for BatchGrower itself.
using Growth = std::function<std::unique_ptr<BatchGrower>(DraftModel* draft, TreeBudget& budget)>;

}  // namespace coppice
