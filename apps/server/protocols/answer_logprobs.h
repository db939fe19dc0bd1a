#pragma once

#include <deque>

#include "engine/request.h"
#include "server/wire.h"
#include "text/tokenizer.h"

namespace coppice::server {

// JSON has no infinity, and this is what OpenAI gives in its place.
constexpr float kLeastLogprob = -9999;

// A token's logprob and those of the likeliest in its place, as raw JSON in the form of Chat Completions.
Json logprobs_entry(const Tokenizer& tokenizer, const ReplyToken& token, bool with_ids = false);

// Picks out of a reply's tokens those that spell its answer, which leaves out the thought, the calls, a stop string and
// the end of the turn.
class AnswerLogprobs {
 public:
  void add_token(const Tokenizer& tokenizer, const ReplyToken& token);
  void note_call() { after_call_ = true; }
  // The entries, as Chat Completions and Responses give them, of the tokens that start in the answer's next piece.
  Json::array_t take(std::string_view text);

 private:
  struct Waiting {
    size_t first;  // Of its bytes, counted from the reply's start,
    size_t end;    // like this.
    Json entry;
  };

  std::deque<Waiting> waiting_;
  std::string bytes_;  // That follow the last piece.
  size_t passed_ = 0;  // The bytes before those.
  bool after_call_ = false;
};

}  // namespace coppice::server
