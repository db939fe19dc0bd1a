#pragma once

#include "model/model.h"

namespace coppice {

// A small model with the target's vocabulary. It grows a tree of its own over several passes, and keeps the KV of the
// nodes that turn out right. Left idle it falls behind the text, and catches up when next asked.
class ModelDrafter {
 public:
  explicit ModelDrafter(Model& model) : model_(model), sequence_(model.new_sequence()) {}

  // The accepted text is now `text`, of which the first `kept` tokens are as before. Ends the current tree.
  void follow(std::span<const TokenId> text, size_t kept);

  // Reads any long stretch of the text that it has not seen; a short one rides along with the next pass.
  void catch_up(const PassOptions& options = {});

  // How many more nodes the tree can take.
  int room() const;
  // Queues a node for the next pass, and returns its number. The first is the text's last token, with parent -1.
  int add(TokenId token, int parent);
  int queued_rows() const { return tree_.size() - passed_; }
  // Returns the logits of the queued nodes.
  std::span<const float> run();

 private:
  int unseen() const { return static_cast<int>(text_.size()) - 1 - sequence_.length(); }

  Model& model_;
  Sequence sequence_;
  std::vector<TokenId> text_;
  TokenTree tree_;  // Any unseen text as a chain, then the root and the drafts.
  int passed_ = 0;
  int queued_ = 0;
};

}  // namespace coppice
