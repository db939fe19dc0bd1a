#pragma once

#include <memory>
#include <optional>

#include "decode/draft_tree.h"
#include "decode/drafter_record.h"
#include "decode/drafters/draft_model.h"
#include "decode/drafters/drafter.h"
#include "decode/edge_model.h"
#include "decode/picker.h"
#include "decode/tree_rule.h"

namespace coppice {

struct Drafters {
  std::vector<std::unique_ptr<Drafter>> cheap;
  DraftModel* model = nullptr;
  // Told each verified node's candidates and the target's pick, so that the EdgeModel's first weights can be fitted.
  std::function<void(const Candidates&, bool with_model, TokenId picked)> on_outcome{};
  TreeRule rule{};
};

// Grows one text's tree from all its drafters, in the steps that a Batch asks for.
class TreeGrower {
 public:
  TreeGrower(Drafters drafters, Sampler& sampler);

  // The accepted text is now `text`, of which the first `kept` tokens are as before.
  void follow(std::span<const TokenId> text, size_t kept);
  ModelDrafter* model() const { return drafter_.get(); }  // Null without a draft model.

  // Starts a tree at the text's last token. No node will be deeper than `max_depth`.
  void restart(int max_depth);
  // Adds the nodes that are likely enough, and unlikely ones too until there are `least`.
  void grow_cheaply(int least);
  // Under a rule: adds the nodes that the next round may want, and returns those that it does.
  std::vector<int> next_round();
  const DraftTree& drafts() const { return draft_; }

  // The tokens that marginals should gain, and what to do once they are made.
  float block_gain() const;
  void hear_marginals();

  bool model_can_judge(const DraftTree::Node& node) const;
  // The tokens that the draft model should gain by looking at this node, if the walk gets there.
  float model_gain(const DraftTree::Node& node) const;
  // Queues these nodes for the draft model's pass, and takes what it made of them.
  void show_model(std::span<const int> nodes);
  void hear_model(std::span<const int> nodes, std::span<const Shortlist> logits);

  void prune(std::span<const int> kept) { draft_.prune(kept, tree_, sources_); }
  const TokenTree& tree() const { return tree_; }
  void announce_tree(Picker& picker);

  // Learns from the target's logits for that tree, and the token it picked at each node of the path.
  void learn(Picker& picker, int first_row, std::span<const int> path, std::span<const TokenId> picked);
  void forget();

 private:
  struct Source {
    EdgeModel edges;
    DrafterRecord record{};
  };
  using Sources = std::array<Source, 3>;  // By Heard.
  static Sources untaught_sources();
  Source& source(Heard heard) { return taught_[static_cast<size_t>(heard)]; }
  float gain(Heard heard, const DraftTree::Node& node, float longest_run) const;

  DraftPoint point_at(int node);
  std::span<const TokenId> drafted_to(int node);
  void expand(int node);
  void hear(int node, Heard heard, const Shortlist& logits);
  void score(DraftTree::Node& node, Heard heard);
  void learn_at(DraftTree::Node& node, TokenId picked);

  Sampler& sampler_;
  std::vector<std::unique_ptr<Drafter>> drafters_;
  DraftModel* model_;
  std::unique_ptr<ModelDrafter> drafter_;
  decltype(Drafters::on_outcome) on_outcome_;
  TreeRule rule_;
  Sources taught_ = untaught_sources();

  std::vector<TokenId> text_;  // The accepted text, and after it the path last asked about.
  size_t accepted_ = 0;
  int max_depth_ = 0;
  Shortlist adjusted_;
  DraftTree draft_;
  TokenTree tree_;
  std::array<int, TokenTree::kMaxNodes> sources_{};
};

}  // namespace coppice
