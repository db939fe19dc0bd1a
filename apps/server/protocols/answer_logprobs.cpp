#include "server/protocols/answer_logprobs.h"

#include <algorithm>
#include <utility>

#include "text/json_field.h"

namespace coppice::server {

Json logprobs_entry(const Tokenizer& tokenizer, const ReplyToken& token, bool with_ids) {
  const auto entry_of = [&](TokenId id, float logprob) {
    const std::string_view piece = tokenizer.piece(id);
    Json entry = {{"token", piece},
                  {"logprob", json_number(std::max(kLeastLogprob, logprob))},
                  {"bytes", std::vector<uint8_t>(piece.begin(), piece.end())}};
    if (with_ids) entry["id"] = id;
    return entry;
  };
  Json entry = entry_of(token.id, token.logprob);
  Json& likeliest = entry["top_logprobs"] = Json::array();
  for (const auto [id, logprob] : token.likeliest) likeliest.push_back(entry_of(id, logprob));
  return raw_json(json_text(entry));
}

void AnswerLogprobs::add_token(const Tokenizer& tokenizer, const ReplyToken& token) {
  if (token.in_thought) *this = {};  // What came before was the start of its marker.
  if (token.in_thought || tokenizer.is_special(token.id)) return;
  const size_t first = passed_ + bytes_.size();
  bytes_ += tokenizer.piece(token.id);
  waiting_.push_back({first, passed_ + bytes_.size(), logprobs_entry(tokenizer, token)});
}

Json::array_t AnswerLogprobs::take(std::string_view text) {
  // A call's own text may hold the same words. Bytes that were not UTF-8 are not found at all.
  const size_t found = std::exchange(after_call_, false) ? bytes_.rfind(text) : bytes_.find(text);
  const size_t first = passed_ + (found == std::string::npos ? 0 : found);
  const size_t end = found == std::string::npos ? passed_ + bytes_.size() : first + text.size();
  Json::array_t entries;
  for (; !waiting_.empty() && waiting_.front().first < end; waiting_.pop_front()) {
    if (waiting_.front().end > first) entries.push_back(std::move(waiting_.front().entry));
  }
  bytes_.erase(0, end - std::exchange(passed_, end));
  return entries;
}

}  // namespace coppice::server
