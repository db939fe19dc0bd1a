#pragma once

#include <string_view>

#include "text/chat_request.h"

// The most memory that each step of the work on a request takes, in bytes. bench/scaling.py compares these with what
// the server is seen to use.
namespace coppice::server {

struct JsonCost {
  uint64_t parsing = 0;  // Needed only until it has been parsed, or found invalid.
  uint64_t tree = 0;     // Each copy of the result.
};
JsonCost json_cost(std::string_view text);

// A batch of prompts becomes that many requests, each with a copy of the other fields.
uint64_t batch_cost(const Json& body);

uint64_t tokenizing_cost(size_t text_bytes);

// Of texts that each follow `lead`: their tokens, and results of that width with their JSON.
uint64_t embedding_cost(const Json& texts, const Json& lead, int context, int width);

// Rendering and tokenizing its prompt.
struct PromptCost {
  uint64_t making = 0;  // Needed only until the reply has begun.
  uint64_t kept = 0;
};
PromptCost prompt_cost(const ChatRequest& request);

// What a reply keeps until its response is sent: its text and logprobs, and its backlog if the client reads slowly.
class ReplyCost {
 public:
  explicit ReplyCost(std::optional<int> logprobs = {}, bool is_repeated = false);

  uint64_t of_choice(int tokens) const;
  // Of that, the part for its text,
  uint64_t text_allowance(int tokens) const;
  // which is too little if its tokens turn out to be unusually long.
  uint64_t of_text(std::string_view text) const;

 private:
  uint64_t copies_;       // Of its text.
  uint64_t token_bytes_;  // Beside the text.
};

}  // namespace coppice::server
