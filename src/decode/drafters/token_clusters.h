#pragma once

#include "decode/drafters/draft_head.h"
#include "model/drafter_spec.h"

namespace coppice {

// Spares most of a head's work: the vocabulary is cut into clusters, and a row has logits only for the tokens of those
// whose centroids it matches best.
class TokenClusters {
 public:
  // No token from `vocab` up is drafted.
  TokenClusters(Backend& backend, WeightLoader& weights, const DrafterSpec& spec, const Matrix& head, int vocab);
  // That it holds beside its weights, at most.
  static uint64_t bytes(const DrafterSpec& spec, const MatrixLayout& head);

  // A copy of the head in which each cluster's rows lie together, so that the others need not be read.
  const Matrix& ordered_head() const { return ordered_; }

  // Gives each row's best `count` tokens. The head's core must be all of `ordered_head`.
  void shortlist(const Input& input, DraftHead& head, size_t count, std::span<Shortlist> out);

 private:
  void list_members(std::span<const float> scores, Shortlist& out);
  void keep_best(size_t count, Shortlist& shortlist);

  Backend& backend_;
  size_t active_;
  Matrix centroids_;
  Buffer ordered_memory_;
  Matrix ordered_;
  std::vector<TokenId> tokens_;  // By row of that; -1 for one that is never drafted.
  GrowingArray<float> scores_;
  std::vector<ScoredToken> ranked_;
};

}  // namespace coppice
