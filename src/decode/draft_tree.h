#pragma once

#include <vector>

#include "decode/candidates.h"
#include "model/token_tree.h"

namespace coppice {

// The thick tree that drafting grows, of which only the best nodes go to the target. Parents come before children.
class DraftTree {
 public:
  static constexpr int kMaxNodes = 192;

  struct Node {
    TokenId token = 0;
    int parent = -1;
    int depth = 0;
    float reach = 1;        // The probability that the target's walk gets here.
    bool expanded = false;  // Whether the cheap drafters have been asked for its candidates.
    int model_node = -1;    // Its number in the draft model's tree, once that has seen it.
    Heard heard = Heard::kCheapDrafters;
    // By Heard: the likeliest token when each source had had its turn.
    std::array<TokenId, 3> favourites{-1, -1, -1};
    Candidates candidates;
  };

  DraftTree();

  void restart(TokenId root);
  int size() const { return static_cast<int>(nodes_.size()); }
  Node& operator[](int node) { return nodes_[node]; }
  const Node& operator[](int node) const { return nodes_[node]; }

  // Gives a node to the candidate with the best reach that has none, if that is above `floor`. Returns it, or -1.
  int sprout(float floor);
  // To be called when candidates' probabilities have changed.
  void update_reach();

  // Copies the given nodes, which must form a tree and come by falling reach, depth first and best child first: the
  // likeliest path then stands in the slots where a commit wants it. sources[i] is the node that out's node i came
  // from.
  void prune(std::span<const int> kept, TokenTree& out, std::span<int> sources) const;

  // Appends the tokens below the root that lead to a node.
  void append_path(int node, std::vector<TokenId>& text) const;

 private:
  void copy_subtree(int node, int parent, std::span<const int> kept, TokenTree& out, std::span<int> sources) const;

  std::vector<Node> nodes_;
};

}  // namespace coppice
