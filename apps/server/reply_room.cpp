#include "server/reply_room.h"

#include <utility>

#include "base/error.h"
#include "base/types.h"
#include "text/grammar/reply_constraint.h"
#include "text/raw_prompt.h"

namespace coppice::server {
namespace {

// From 1 to `context`.
int most_tokens_within(uint64_t bytes, const ReplyCost& cost, int context) {
  int tokens = 1;
  for (int stride = 1 << 29; stride > 0; stride /= 2) {
    if (tokens + stride <= context && cost.of_choice(tokens + stride) <= bytes) tokens += stride;
  }
  return tokens;
}

}  // namespace

uint64_t take_prompt_room(RequestMemory& memory, std::span<const ChatRequest> requests) {
  PromptCost most;
  for (const ChatRequest& request : requests) {
    const PromptCost cost = prompt_cost(request);
    most = {std::max(most.making, cost.making), std::max(most.kept, cost.kept)};
  }
  if (most.making + most.kept > memory.most_left()) {
    fail(ErrorKind::kContextLength,
         "the prompt is too long for this server's memory: it needs {} MiB, and requests have {} MiB; send less, or "
         "give the server more --memory",
         ceil_div(memory.taken() + most.making + most.kept, uint64_t{1} << 20), memory.capacity() >> 20);
  }
  memory.take(most.making + most.kept, "its prompt");
  return most.making;
}

ReplyRoom::ReplyRoom(RequestMemory& memory, Protocol& protocol, const Engine* engine)
    : memory_(memory), cost_(protocol.requests.front().logprobs, protocol.repeats_reply) {
  if (engine == nullptr) return;  // The prompt is only passed on, and how long the reply can be is not known.
  const std::span<ChatRequest> requests = protocol.requests;
  for_making_prompts_ = take_prompt_room(memory, requests);
  const ChatRequest& settings = requests.front();  // The others differ only in their prompts.
  memory.take(grammar::constraint_bytes(settings), "the grammar of its tools or schema");
  if (protocol.echoes) {
    for (const ChatRequest& request : requests) take_echo_room(request, *engine);
  }
  choices_left_ = static_cast<int>(requests.size()) * settings.choices;
  memory.take(choices_left_ * cost_.of_text(protocol.repeated_settings), "the settings that its replies repeat");
  const int context = engine->context();
  int tokens = settings.max_tokens.value_or(context);
  if (tokens >= context) {
    tokens = most_tokens_within(std::min(memory.capacity() / 2, memory.most_left()) / choices_left_, cost_, context);
    for (ChatRequest& request : requests) {
      if (tokens < context) request.max_tokens = tokens;
    }
  }
  const std::string replies = choices_left_ == 1 ? "a reply" : fmt::format("{} replies", choices_left_);
  memory.take(choices_left_ * cost_.of_choice(tokens),
              fmt::format("{} of up to {} tokens{}", replies, tokens, settings.logprobs ? " and their logprobs" : ""));
  left_for_text_ = choices_left_ * cost_.text_allowance(tokens);
}

void ReplyRoom::take_echo_room(const ChatRequest& request, const Engine& engine) {
  const Json& prompt = request.prompt;
  size_t tokens = 1;  // At most.
  uint64_t bytes = 0;
  for (const Json& part : prompt) {  // A text is its own only part.
    if (!part.is_number()) {
      tokens += text_of_part(part).size();
      bytes += cost_.of_text(text_of_part(part));
    } else if (part < engine.vocab()) {
      tokens += 1;
      bytes += cost_.of_text(engine.tokenizer().piece(part.get<TokenId>()));
    }
  }
  if (request.scores_prompt) bytes += cost_.of_choice(static_cast<int>(std::min<size_t>(tokens, engine.context())));
  memory_.take(request.choices * bytes, request.scores_prompt ? "its prompts' logprobs" : "its echoed prompts");
}

void ReplyRoom::on_text(std::string_view piece) {
  constexpr uint64_t kStep = 64 << 10;
  if (choices_left_ == 0 && for_making_prompts_ > 0) memory_.give_back(std::exchange(for_making_prompts_, 0));
  const uint64_t cost = cost_.of_text(piece);
  if (cost > left_for_text_) {
    memory_.take_now(cost + kStep, "the reply's text");
    left_for_text_ += cost + kStep;
  }
  left_for_text_ -= cost;
}

}  // namespace coppice::server
