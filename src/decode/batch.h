#pragma once

#include <exception>

#include "decode/decoder.h"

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

// The draft, verify and commit loop. The trees of any number of texts share each pass of the target.
class Batch {
 public:
  // See TreeBudget for `tree_size`. The draft model is that of the members' drafters.
  Batch(Model& target, DraftModel* draft, int tree_size, const Growth& growth = {});

  // Emits from 1 to `max_tokens` tokens for each of at most PassCosts::kMaxRows members, with one pass of the target.
  // What goes wrong in one member's sampling is its own failure; what it throws concerns them all.
  StepTimes step(std::span<BatchMember> members);

  TreeBudget& budget() { return budget_; }
  const BatchGrower& grower() const { return *grower_; }
  Picker& picker() { return picker_; }  // The target's.

 private:
  Model& target_;
  Features features_;  // That the draft model needs.
  TreeBudget budget_;
  std::unique_ptr<BatchGrower> grower_;
  Picker picker_;

  std::vector<BatchGrower::Tree> trees_;
  std::vector<PassItem> items_;
  std::vector<int> chosen_;
};

}  // namespace coppice
