#pragma once

#include <array>
#include <bit>
#include <cassert>
#include <span>

#include "base/types.h"

namespace coppice {

// Tokens that may follow a sequence. Node 0 is the root, and a parent comes before its children.
class TokenTree {
 public:
  static constexpr int kMaxNodes = 64;  // So that a node's ancestors fit in a word.

  int size() const { return size_; }
  void clear() { size_ = 0; }

  // The root's parent is -1. Returns the new node.
  int add(TokenId token, int parent) {
    assert(size_ < kMaxNodes && parent < size_ && (parent < 0) == (size_ == 0));
    tokens_[size_] = token;
    parents_[size_] = parent;
    lineages_[size_] = (parent < 0 ? 0 : lineages_[parent]) | uint64_t{1} << size_;
    return size_++;
  }

  TokenId token(int node) const { return tokens_[node]; }
  int parent(int node) const { return parents_[node]; }
  uint64_t lineage(int node) const { return lineages_[node]; }  // A bit for the node and each ancestor.
  int depth(int node) const { return std::popcount(lineages_[node]) - 1; }

  // -1 if it has none with that token.
  int child(int node, TokenId token) const {
    for (int i = node + 1; i < size_; ++i) {
      if (parents_[i] == node && tokens_[i] == token) return i;
    }
    return -1;
  }

 private:
  int size_ = 0;
  std::array<TokenId, kMaxNodes> tokens_{};
  std::array<int, kMaxNodes> parents_{};
  std::array<uint64_t, kMaxNodes> lineages_{};
};

}  // namespace coppice
