#pragma once

#include "decode/ranking.h"
#include "model/model.h"

namespace coppice {

// A model's head over a reduced vocabulary. Tokenizers number their tokens roughly by frequency, so the core is the
// first rows, used where they lie. The rows of other tokens that were lately wanted are copied beside them.
class DraftHead {
 public:
  // No token from `vocab` up is drafted. With no `core_tokens`, their number follows from the vocabulary.
  DraftHead(const Model& owner, int vocab, int core_tokens);
  static uint64_t bytes(const MatrixLayout& head, int core_tokens);  // That it holds, at most.
  uint64_t traffic() const { return core_.layout.bytes() + extra_bytes(core_.layout); }

  void want(TokenId token);

  // Computes the rows' logits, and waits. Without `as_logits` they are bare products, with no scale and no cap.
  void project(const Input& input, bool as_logits = true);
  void shortlist(int row, size_t count, Shortlist& out);
  // Adds a row's logits to a shortlist's. Nothing may have been wanted since that was made.
  void add_to(int row, Shortlist& shortlist) const;

 private:
  static uint64_t extra_bytes(MatrixLayout layout);
  void fetch_wanted();
  int free_slot();

  Backend& backend_;
  const ModelSpec& spec_;
  Matrix whole_;
  Matrix core_;
  Matrix extra_;
  Buffer extra_memory_;
  std::vector<std::byte> extra_tiles_;  // The host's copy.
  GrowingArray<float> fetched_;

  static constexpr int16_t kAbsent = -1;
  static constexpr int16_t kWanted = -2;
  std::vector<int16_t> slots_;  // By token: its extra row, or one of those two.
  std::vector<TokenId> wanted_;
  struct Extra {
    TokenId token;
    bool wanted_again;
  };
  std::vector<Extra> extras_;
  size_t hand_ = 0;

  GrowingArray<float> logits_;
  std::span<const float> core_logits_;  // [rows][core tokens]
  std::span<const float> extra_logits_;
  LogitScan scan_;
  std::vector<ScoredToken> found_;
};

}  // namespace coppice
