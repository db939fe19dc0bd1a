#pragma once

#include "model/model.h"

namespace coppice {

// Appends a prompt of any length to a sequence, in bounded memory and a layer at a time: the model may run other
// passes in between. When experts stream, a pass takes as much of the prompt as their slots can lend memory for, and so
// reads each expert once for all that. If it is dropped or throws, the sequence keeps the passes that were finished.
class Prefill {
 public:
  // The prompt and the sequence's pictures must outlive it.
  Prefill(Model& model, Sequence& sequence, std::span<const TokenId> prompt, bool need_logits,
          const PassOptions& options = {}, std::span<const PictureRows> pictures = {});
  Prefill(const Prefill&) = delete;
  Prefill& operator=(const Prefill&) = delete;
  ~Prefill() { model_.release_scratch(); }

  void advance();
  bool done() const { return left_.empty(); }
  double tokens_left() const;
  // Of the pass that the last `advance` finished, if it did. Only the last pass has logits.
  const std::optional<PassResult>& result() const { return result_; }

 private:
  size_t rows_of_next_pass() const;

  Model& model_;
  Sequence& sequence_;
  std::span<const TokenId> left_;
  bool need_logits_;
  PassOptions options_;
  std::span<const PictureRows> pictures_;
  PassItem item_;
  std::optional<Pass> pass_;
  std::optional<PassResult> result_;
};

// All of it at once. Returns the logits that follow the prompt, if asked for.
std::span<const float> prefill(Model& model, Sequence& sequence, std::span<const TokenId> prompt, bool need_logits,
                               const PassOptions& options = {});

}  // namespace coppice
