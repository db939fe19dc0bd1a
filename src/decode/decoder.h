#pragma once

#include "base/function_ref.h"
#include "decode/batch_grower.h"
#include "model/prefill.h"

namespace coppice {

// What the models remember of a text. Either sequence may hold only its start, and the draft model's may go on
// past it, with tokens of another text.
struct TextState {
  Sequence target;
  std::optional<Sequence> draft;
  bool draft_can_rewind = true;  // Or read the text again, as a small model can.

  bool can_truncate(int length) const {
    return target.can_truncate(length) && (draft_can_rewind || !draft || draft->can_truncate(length));
  }
  TextState snapshot() const {
    return {target.snapshot(), draft ? std::optional(draft->snapshot()) : std::nullopt, draft_can_rewind};
  }
};

struct Settled {
  TokenId token;
  bool drafted;
  const Picker& picker;
  int row;

  std::span<const float> logits() const { return picker.logits(row); }  // That it was sampled from.
};

// Takes each token as it is settled, and says whether to go on.
using Emit = FunctionRef<bool(const Settled&)>;

// One text as it is read and continued. Its tokens are those of plain decoding, whatever the drafters do.
class Decoder {
 public:
  // Tokens from `vocab` up are never sampled.
  Decoder(Model& target, int vocab, DraftSources drafters, const BatchGrower& batch);
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() = default;

  // The pictures must last as long as the text is in use, and have their values by the time that they are read.
  void start(std::span<const TokenId> prompt, const Sampling& sampling, std::span<const PictureRows> pictures = {});
  std::span<const TokenId> text() const { return text_; }
  std::span<const PictureRows> pictures() const { return pictures_; }
  // Takes over the state of some start of the text, short of its last token. The rest must then be read.
  void restore(TextState state);
  TextState save() const;
  // Gives back the memory of its state, and keeps the text.
  void release();

  int length() const { return sequence_.length(); }
  double unread() const;  // In tokens. No step can be taken until it is 0.
  bool in_pass() const { return reading_.has_value(); }
  void abandon_pass();
  // Reads a little more of the text's first `end` tokens: about a layer's work. The end of a prompt emits a token.
  // Returns the rows of the target's pass, if that has now finished.
  int read(int end, const std::function<bool()>* cancelled, Picker& picker, Emit emit);

  // The rest is for a Batch.
  TreeGrower& grower() { return *grower_; }
  PassItem tree_item() {
    return {
        .sequence = &sequence_, .tree = &grower_->tree(), .logit_rows = grower_->tree().size(), .pictures = pictures_};
  }
  // Samples down the tree with the logits of its nodes, commits that path and returns it.
  std::span<const int> walk(const PassResult& pass, Picker& picker, int first_row, Emit emit);

  // Drops what the drafters have learnt.
  void forget() { grower_->forget(); }

 private:
  int read_limit() const { return static_cast<int>(text_.size()) - (replying_ ? 1 : 0); }
  TokenId settle(Picker& picker, int row);

  Model& target_;
  DraftModel::Traits draft_traits_;
  Sequence sequence_;  // Once replying, it holds all of the text but its last token, which is the next tree's root.
  std::vector<TokenId> text_;
  std::span<const PictureRows> pictures_;
  bool replying_ = false;
  std::optional<Prefill> reading_;
  int reading_end_ = 0;
  Sampler sampler_;
  std::unique_ptr<TreeGrower> grower_;
  std::array<int, TokenTree::kMaxNodes> path_{};
};

}  // namespace coppice
