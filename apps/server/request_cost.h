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

// Rendering and tokenizing its prompt.
struct PromptCost {
  uint64_t making = 0;  // Needed only until the reply has begun.
  uint64_t kept = 0;
};
PromptCost prompt_cost(const ChatRequest& request);

// 0 if it has no tools, schema or grammar.
uint64_t grammar_cost(const ChatRequest& request);

// What one choice keeps until the response is sent: its text and logprobs, and its backlog if the client reads slowly.
uint64_t reply_cost(const ChatRequest& request, int tokens);
// Of that, the part for its text,
uint64_t reply_text_allowance(int tokens);
// which is too little if its tokens turn out to be unusually long.
uint64_t reply_text_cost(std::string_view text);

}  // namespace coppice::server
