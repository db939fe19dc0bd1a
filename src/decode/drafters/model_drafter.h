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

  // Reads some of the text's first `end` tokens, and says whether there were any to read. A short stretch is left to
  // ride along with the next pass.
  bool read(int end);
  Sequence save() const { return sequence_.snapshot(); }
  // The state of some start of the text, or none.
  void restore(std::optional<Sequence> state);

  // How many more nodes the tree can take.
  int room() const;
  // Queues a node for the next pass, and returns its number. The first is the text's last token, with parent -1.
  int add(TokenId token, int parent);
  // The pass that gives the logits of the queued nodes.
  PassItem take_item();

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
