#include "model/prefill.h"

namespace coppice {

Prefill::Prefill(Model& model, Sequence& sequence, std::span<const TokenId> prompt, bool need_logits,
                 const PassOptions& options, std::span<const PictureRows> pictures)
    : model_(model),
      sequence_(sequence),
      left_(prompt),
      need_logits_(need_logits),
      options_(options),
      pictures_(pictures) {}

size_t Prefill::rows_of_next_pass() const {
  const int left = static_cast<int>(left_.size());
  const int rows = left / static_cast<int>(ceil_div<int64_t>(left, model_.most_prompt_rows(left, options_.features)));
  const int length = sequence_.length();
  const PictureRows* cut = picture_cut_by(pictures_, length + rows);
  if (cut == nullptr || !cut->both_ways) return rows;
  return (cut->first > length ? cut->first : cut->end()) - length;
}

void Prefill::advance() {
  result_.reset();
  if (!pass_ || pass_->layer == std::ssize(model_.spec().layers)) {
    pass_.reset();
    model_.release_scratch();
    const size_t rows = rows_of_next_pass();
    item_ = {.sequence = &sequence_,
             .prompt = left_.first(rows),
             .logit_rows = need_logits_ && rows == left_.size() ? 1 : 0,
             .pictures = pictures_};
    model_.begin(pass_.emplace(model_), {&item_, 1}, options_);
  }
  if (model_.run_layer(*pass_)) return;
  result_ = model_.finish(*pass_);
  left_ = left_.subspan(item_.prompt.size());
}

double Prefill::tokens_left() const {
  const double share = pass_ && !result_ ? static_cast<double>(pass_->layer) / model_.spec().layers.size() : 0;
  return static_cast<double>(left_.size()) - share * static_cast<double>(item_.prompt.size());
}

std::span<const float> prefill(Model& model, Sequence& sequence, std::span<const TokenId> prompt, bool need_logits,
                               const PassOptions& options) {
  Prefill reading(model, sequence, prompt, need_logits, options);
  while (!reading.done()) reading.advance();
  return reading.result().value_or(PassResult{}).logits;
}

}  // namespace coppice
