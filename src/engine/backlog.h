#pragma once

#include <deque>

#include "engine/request.h"

namespace coppice {

// The tokens and text of a reply that its reader has not yet been given. A slow reader's may be the whole reply, so it
// is packed: 20 bytes a token, beside its text and logprobs.
class Backlog {
 public:
  // Text may come without a token.
  void add(const ReplyToken* token, const ReplyPiece& text);
  bool empty() const { return steps_.empty(); }
  // In the order in which they were added.
  void deliver(const ReplyCallbacks& callbacks) const;

 private:
  struct Step {
    TokenId id = -1;
    float logprob = 0;
    uint32_t thought_bytes = 0;
    uint32_t answer_bytes = 0;
    uint8_t likeliest = 0;
    bool drafted = false;
    bool in_thought = false;
  };

  std::deque<Step> steps_;
  std::deque<ScoredToken> likeliest_;
  std::string text_;
};

}  // namespace coppice
