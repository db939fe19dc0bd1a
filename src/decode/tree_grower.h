#pragma once

#include <memory>
#include <optional>

#include "decode/drafter_record.h"
#include "decode/drafters/drafter.h"
#include "decode/drafters/model_drafter.h"
#include "decode/edge_model.h"
#include "decode/tree_budget.h"

namespace coppice {

struct Drafters {
  std::vector<std::unique_ptr<Drafter>> cheap;
  Model* model = nullptr;
  // Told each verified node's candidates and the target's pick, so that the EdgeModel's first weights can be fitted.
  std::function<void(const Candidates&, bool with_model, TokenId picked)> on_outcome{};
};

// Grows one tree from all the drafters and cuts it back to what is worth checking. The cheap drafters run ahead; each
// pass of the draft model then judges many of their nodes at once, so it often gains several levels in a pass.
class TreeGrower {
 public:
  TreeGrower(Drafters drafters, Sampler& sampler, const TreeBudget& budget);

  // The accepted text is now `text`, of which the first `kept` tokens are as before.
  void follow(std::span<const TokenId> text, size_t kept);
  void read_prompt(const PassOptions& options);

  // A tree rooted at the text's last token, with no node deeper than `max_depth`.
  const TokenTree& grow(int max_depth);

  // Learns from the target's logits for that tree, and the token it picked at each node of the path.
  void learn(std::span<const float> logits, std::span<const int> path, std::span<const TokenId> picked);
  void forget();

 private:
  DraftPoint point_at(int node);
  void expand(int node);
  void grow_cheaply();
  bool choose_model_rows(std::span<const int> ranked, float entry_price);
  void run_model();

  Sampler& sampler_;
  const TreeBudget& budget_;
  std::vector<std::unique_ptr<Drafter>> drafters_;
  std::optional<ModelDrafter> model_;
  decltype(Drafters::on_outcome) on_outcome_;
  PassCosts model_costs_;
  EdgeModel edges_with_model_{true};
  EdgeModel edges_without_model_{false};
  DrafterRecord model_record_;

  std::vector<TokenId> text_;  // The accepted text, and after it the path last asked about.
  size_t accepted_ = 0;
  int max_depth_ = 0;
  DraftTree draft_;
  std::vector<int> model_rows_;
  TokenTree tree_;
  std::array<int, TokenTree::kMaxNodes> sources_{};
};

}  // namespace coppice
