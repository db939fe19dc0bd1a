#include "model/prefill.h"

namespace coppice {

Prefill::Prefill(Model& model, Sequence& sequence, std::span<const TokenId> prompt, bool need_logits,
                 const PassOptions& options)
    : model_(model), sequence_(sequence), left_(prompt), need_logits_(need_logits), options_(options) {}

void Prefill::advance() {
  result_.reset();
  if (!pass_ || pass_->layer == std::ssize(model_.spec().layers)) {
    pass_.reset();
    model_.release_scratch();
    const int64_t passes = ceil_div<int64_t>(
        std::ssize(left_), model_.most_prompt_rows(static_cast<int>(left_.size()), options_.features));
    item_ = {.sequence = &sequence_,
             .prompt = left_.first(left_.size() / passes),
             .logit_rows = need_logits_ && passes == 1 ? 1 : 0};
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
