#pragma once

#include <memory>
#include <optional>

#include "decode/draft_tree.h"
#include "decode/drafter_record.h"
#include "decode/drafters/drafter.h"
#include "decode/drafters/model_drafter.h"
#include "decode/edge_model.h"
#include "decode/picker.h"

namespace coppice {

struct Drafters {
  std::vector<std::unique_ptr<Drafter>> cheap;
  Model* model = nullptr;
  // Told each verified node's candidates and the target's pick, so that the EdgeModel's first weights can be fitted.
  std::function<void(const Candidates&, bool with_model, TokenId picked)> on_outcome{};
};

// Grows one text's tree from all its drafters, in the steps that a Batch asks for.
class TreeGrower {
 public:
  TreeGrower(Drafters drafters, Sampler& sampler);

  // The accepted text is now `text`, of which the first `kept` tokens are as before.
  void follow(std::span<const TokenId> text, size_t kept);
  // These three are as in ModelDrafter, and do nothing without a draft model.
  bool read(int end) { return model_ && model_->read(end); }
  std::optional<Sequence> save() const { return model_ ? std::optional(model_->save()) : std::nullopt; }
  void restore(std::optional<Sequence> state);

  // Starts a tree at the text's last token. No node will be deeper than `max_depth`.
  void restart(int max_depth);
  // Adds the nodes that are likely enough, and unlikely ones too until there are `least`.
  void grow_cheaply(int least);
  const DraftTree& drafts() const { return draft_; }

  int model_room() const { return model_->room(); }
  // The tokens that the draft model should gain by looking at this node, if the walk gets there.
  float model_gain(const DraftTree::Node& node) const;
  // The draft model's part in a pass over these nodes, and what it made of them.
  PassItem show_model(std::span<const int> nodes, Picker& picker);
  void hear_model(std::span<const int> nodes, Picker& picker, int first_row);

  void prune(std::span<const int> kept) { draft_.prune(kept, tree_, sources_); }
  const TokenTree& tree() const { return tree_; }
  void announce_tree(Picker& picker);

  // Learns from the target's logits for that tree, and the token it picked at each node of the path.
  void learn(Picker& picker, int first_row, std::span<const int> path, std::span<const TokenId> picked);
  void forget();

 private:
  DraftPoint point_at(int node);
  std::span<const TokenId> drafted_to(int node);
  void expand(int node);

  Sampler& sampler_;
  std::vector<std::unique_ptr<Drafter>> drafters_;
  std::optional<ModelDrafter> model_;
  decltype(Drafters::on_outcome) on_outcome_;
  EdgeModel edges_with_model_{true};
  EdgeModel edges_without_model_{false};
  DrafterRecord model_record_;

  std::vector<TokenId> text_;  // The accepted text, and after it the path last asked about.
  size_t accepted_ = 0;
  int max_depth_ = 0;
  DraftTree draft_;
  TokenTree tree_;
  std::array<int, TokenTree::kMaxNodes> sources_{};
};

}  // namespace coppice
