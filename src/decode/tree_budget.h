#pragma once

#include <cmath>

#include "decode/draft_tree.h"
#include "decode/pass_costs.h"

namespace coppice {

// Prices time in tokens. A second is worth the tokens that decoding has lately made in one, so a node or a draft pass
// is bought only if it is expected to bring more tokens than its time would have.
// When experts stream, an accepted node waits for reads that its token would have needed anyway. So the wait is kept
// out of the pass costs, and each node is charged a row's wait times the chance that it is rejected.
class TreeBudget {
 public:
  // A `fixed_size` above 0 overrides the choice of size. With `few_sizes`, drafts fill a pass to a power of two.
  TreeBudget(const WeightTraffic& target, int fixed_size, bool few_sizes = false);

  struct Choice {
    int size;
    float entry_price;  // The reach that one more node would need to be worth checking.
  };

  void share_among(int texts) { texts_ = texts; }
  // `ranked` has all those texts' nodes by falling reach. Every prefix of it that holds the roots is a set of trees.
  Choice choose(std::span<const DraftTree::Node* const> ranked) const;
  float price(double seconds) const;
  int fixed_size() const { return fixed_size_; }
  void fix_size(int size);
  // How many nodes a tree that has these should be given, however unlikely.
  int least_size(int nodes) const;

  void observe_prompt(int rows, double seconds) { costs_.observe(rows, seconds); }
  // `wait_seconds` of the pass were spent waiting for the disk.
  void observe(int nodes, double pass_seconds, double draft_seconds, int tokens, uint64_t expert_bytes = 0,
               double wait_seconds = 0);
  void expect_waiting() { row_wait_ = INFINITY; }  // Nothing is drafted until a pass has shown how long.
  void forget_rate();                              // The pass costs stay: they belong to the machine, not the text.

 private:
  PassCosts costs_;
  int fixed_size_ = 0;
  bool few_sizes_;
  double row_wait_ = 0;  // Seconds.
  int texts_ = 1;
  // Decaying sums, counted in steps without drafts, so that the rate holds when the machine's speed changes.
  struct Rate {
    double tokens;
    double time;
  };
  std::array<Rate, PassCosts::kMaxRows + 1> rates_{};  // By the number of texts.
};

}  // namespace coppice
