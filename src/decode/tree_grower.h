#pragma once

#include <cmath>
#include <memory>
#include <optional>

#include "decode/draft_tree.h"
#include "decode/drafter_record.h"
#include "decode/drafters/draft_model.h"
#include "decode/drafters/drafter.h"
#include "decode/edge_model.h"
#include "decode/picker.h"

namespace coppice {

struct DraftSources {
  std::vector<std::unique_ptr<Drafter>> cheap;
  DraftModel* model = nullptr;
};

// Never zero, so that a fixed size can be filled.
inline float probability_of(float log_probability) { return std::exp(std::max(log_probability, -20.0F)); }

// Grows one text's tree from all its drafters, in the steps that a BatchGrower asks for.
class TreeGrower {
 public:
  TreeGrower(DraftSources drafters, Sampler& sampler);
  virtual ~TreeGrower() = default;

  // The accepted text is now `text`, of which the first `kept` tokens are as before.
  void follow(std::span<const TokenId> text, size_t kept);
  DraftSession* model() const { return drafter_.get(); }  // Null without a draft model.

  // Starts a tree at the text's last token. No node will be deeper than `max_depth`.
  void restart(int max_depth);
  // Adds the nodes that are likely enough, and unlikely ones too until there are `least`.
  virtual void grow_cheaply(int least);
  const DraftTree& drafts() const { return draft_; }

  // The tokens that marginals should gain, and what to do once they are made.
  float block_gain() const;
  virtual void hear_marginals();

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

 protected:
  void expand(int node);
  virtual void propose(int node);  // Gives a node its first candidates.
  virtual void hear(int node, Heard heard, const Shortlist& logits);
  virtual void learn_at(DraftTree::Node& node, TokenId picked);
  void hear_marginal(int node);
  Ranking rank(int node, const Shortlist& logits);  // As the sampler would there.

  DraftTree draft_;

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
  void score(DraftTree::Node& node, Heard heard);

  Sampler& sampler_;
  std::vector<std::unique_ptr<Drafter>> drafters_;
  DraftModel* model_;
  std::unique_ptr<DraftSession> drafter_;
  Sources taught_ = untaught_sources();

  std::vector<TokenId> text_;  // The accepted text, and after it the path last asked about.
  size_t accepted_ = 0;
  int max_depth_ = 0;
  Shortlist adjusted_;
  TokenTree tree_;
  std::array<int, TokenTree::kMaxNodes> sources_{};
};

}  // namespace coppice
