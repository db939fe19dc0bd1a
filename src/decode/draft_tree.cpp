#include "decode/draft_tree.h"

namespace coppice {

DraftTree::DraftTree() { nodes_.reserve(kMaxNodes); }

void DraftTree::restart(TokenId root) {
  nodes_.clear();
  nodes_.emplace_back().token = root;
}

int DraftTree::sprout(float floor) {
  if (size() == kMaxNodes) return -1;
  Candidate* best = nullptr;
  int parent = -1;
  for (int i = 0; i < size(); ++i) {
    if (nodes_[i].reach <= floor) continue;
    for (Candidate& candidate : nodes_[i].candidates.all()) {
      const float reach = nodes_[i].reach * candidate.probability;
      if (candidate.node >= 0 || reach <= floor) continue;
      floor = reach;
      best = &candidate;
      parent = i;
    }
  }
  if (best == nullptr) return -1;
  best->node = size();
  Node& node = nodes_.emplace_back();
  node.token = best->token;
  node.parent = parent;
  node.depth = nodes_[parent].depth + 1;
  node.reach = floor;
  return best->node;
}

void DraftTree::update_reach() {
  for (const Node& node : nodes_) {
    for (const Candidate& candidate : node.candidates.all()) {
      if (candidate.node >= 0) nodes_[candidate.node].reach = node.reach * candidate.probability;
    }
  }
}

void DraftTree::prune(std::span<const int> kept, TokenTree& out, std::span<int> sources) const {
  out.clear();
  copy_subtree(0, -1, kept, out, sources);
}

void DraftTree::copy_subtree(int node, int parent, std::span<const int> kept, TokenTree& out,
                             std::span<int> sources) const {
  const int copy = out.add(nodes_[node].token, parent);
  sources[copy] = node;
  for (const int child : kept) {
    if (nodes_[child].parent == node) copy_subtree(child, copy, kept, out, sources);
  }
}

void DraftTree::append_path(int node, std::vector<TokenId>& text) const {
  text.resize(text.size() + nodes_[node].depth);
  for (auto slot = text.rbegin(); node != 0; node = nodes_[node].parent) *slot++ = nodes_[node].token;
}

}  // namespace coppice
