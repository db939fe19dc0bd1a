#include "engine/backlog.h"

namespace coppice {

void Backlog::add(const ReplyToken* token, const ReplyPiece& text) {
  Step step{.thought_bytes = static_cast<uint32_t>(text.thought.size()),
            .answer_bytes = static_cast<uint32_t>(text.answer.size())};
  if (token != nullptr) {
    step.id = token->id;
    step.logprob = token->logprob;
    step.likeliest = static_cast<uint8_t>(token->likeliest.size());
    step.drafted = token->drafted;
    step.in_thought = token->in_thought;
    likeliest_.insert(likeliest_.end(), token->likeliest.begin(), token->likeliest.end());
  }
  text_.append(text.thought).append(text.answer);
  steps_.push_back(step);
}

void Backlog::deliver(const ReplyCallbacks& callbacks) const {
  std::string_view text = text_;
  auto likeliest = likeliest_.begin();
  for (const Step& step : steps_) {
    if (step.id >= 0 && callbacks.on_token) {
      ReplyToken token{step.id, step.drafted};
      token.in_thought = step.in_thought;
      token.logprob = step.logprob;
      token.likeliest.assign(likeliest, likeliest + step.likeliest);
      callbacks.on_token(token);
    }
    if (step.thought_bytes > 0 && callbacks.on_thought) callbacks.on_thought(text.substr(0, step.thought_bytes));
    if (step.answer_bytes > 0 && callbacks.on_text)
      callbacks.on_text(text.substr(step.thought_bytes, step.answer_bytes));
    text.remove_prefix(step.thought_bytes + step.answer_bytes);
    likeliest += step.likeliest;
  }
}

}  // namespace coppice
