#pragma once

#include "decode/ranking.h"
#include "model/model.h"

namespace coppice {

// A model's head over a reduced vocabulary. Tokenizers number their tokens roughly by frequency, so the core is the
// first rows, used where they lie. The rows of other tokens that were lately wanted are copied beside them.
class DraftHead {
 public:
  // No token from `vocab` up is drafted. With no `core_tokens`, their number follows from the vocabulary.
  DraftHead(Backend& backend, const ModelSpec& spec, const Matrix& head, int vocab, int core_tokens);
  DraftHead(const Model& owner, int vocab, int core_tokens)
      : DraftHead(owner.backend(), owner.spec(), owner.head(), vocab, core_tokens) {}
  static uint64_t bytes(const MatrixLayout& head, int core_tokens);  // That it holds, at most.
  uint64_t traffic() const { return core_.layout.bytes() + extra_bytes(core_.layout); }

  void want(TokenId token);

  // Computes the rows' logits, of which only the best `count` of each row will be asked for, and waits.
  void project(const Input& input, size_t count);
  void shortlist(int row, Shortlist& out);
  // Adds each row's bare products, with no scale and no cap, to the logits of its shortlist. Nothing may have been
  // wanted since those were made.
  void add_products(const Input& input, std::span<Shortlist> shortlists);

 private:
  static uint64_t extra_bytes(MatrixLayout layout);
  void fetch_wanted();
  int free_slot();
  void multiply(const Input& input, float scale, float cap, std::span<const TokenId> needed = {});
  size_t place_of(int row, TokenId token) const;
  void select_on_host(int row, Shortlist& out);

  Backend& backend_;
  DeviceSampler* device_;
  const ModelSpec& spec_;
  Matrix whole_;
  Matrix core_;
  Matrix extra_;
  Buffer extra_memory_;

  static constexpr int16_t kAbsent = -1;
  static constexpr int16_t kWanted = -2;
  std::vector<int16_t> slots_;  // By token: its extra row, or one of those two.
  std::vector<TokenId> wanted_;
  std::vector<RowMove> moves_;
  struct Extra {
    TokenId token;
    bool wanted_again;
  };
  std::vector<Extra> extras_;
  size_t hand_ = 0;

  GrowingArray<float> logits_;  // [rows][core tokens], and from `extra_start_` [rows][extra rows]
  size_t extra_start_ = 0;
  size_t logit_count_ = 0;
  size_t count_ = 0;  // In a shortlist.
  // A DeviceSampler keeps its logits, and hands over only those that matter.
  std::span<const Selected> selected_;
  std::vector<int32_t> places_;
  std::vector<TokenId> listed_;  // The core's tokens that add_products needs.
  std::span<const float> viewed_;
  LogitScan scan_;
  std::vector<ScoredToken> found_;
};

}  // namespace coppice
