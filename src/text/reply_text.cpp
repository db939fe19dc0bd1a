#include "text/reply_text.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "text/tokenizer/unicode.h"

namespace coppice {
namespace {

constexpr std::string_view kReplyReplacementCharacter = "\xEF\xBF\xBD";

}  // namespace

bool is_shown(const Tokenizer& tokenizer, TokenId token, const ThoughtMarkers& markers,
              const std::vector<std::string>& markup) {
  const std::string_view bytes = tokenizer.piece(token);
  return !tokenizer.is_special(token) || markers.open.starts_with(bytes) || markers.close == bytes ||
         std::ranges::count(markup, bytes) > 0;
}

ReplyText::ReplyText(const Tokenizer& tokenizer, std::vector<std::string> stop_strings, const ThoughtMarkers& markers,
                     ThoughtState start, std::vector<std::string> markup, CallMarkers calls)
    : tokenizer_(tokenizer),
      stop_strings_(std::move(stop_strings)),
      markers_(markers),
      markup_(std::move(markup)),
      calls_(std::move(calls)),
      splitter_(markers, start) {
  if (markers.channels) channels_.emplace(start);
  for (const std::string& stop : stop_strings_) {
    if (stop.empty()) fail(ErrorKind::kInvalidArgument, "a stop string is empty");
    if (valid_utf8_prefix(stop) < stop.size()) fail(ErrorKind::kInvalidArgument, "a stop string is not UTF-8");
  }
  // Of the stop strings that end at one place, the longest starts first and so wins.
  std::sort(stop_strings_.begin(), stop_strings_.end(),
            [](const std::string& a, const std::string& b) { return a.size() > b.size(); });
}

ReplyPiece ReplyText::push(TokenId token) {
  const std::string_view bytes = tokenizer_.piece(token);
  std::string characters;
  const bool is_control = channels_ && harmony::is_control(bytes);
  if (is_control) {
    if (!std::exchange(partial_, {}).empty()) characters = kReplyReplacementCharacter;
  } else if (is_shown(tokenizer_, token, markers_, markup_)) {
    for (const char byte : bytes) add_byte(byte, characters);
  }
  ReplyPiece piece = split(characters);
  if (is_control) piece.answer += channels_->push_control(bytes).answer;
  piece.answer = pass_stop_strings(piece.answer);
  return piece;
}

ReplyPiece ReplyText::finish() {
  ReplyPiece piece = split(std::exchange(partial_, {}).empty() ? "" : kReplyReplacementCharacter);
  const ReplyPiece rest = splitter_.finish();
  piece.thought += rest.thought;
  piece.answer = pass_stop_strings(piece.answer + rest.answer);
  piece.answer += std::exchange(held_, {});
  return piece;
}

void ReplyText::add_byte(char byte, std::string& characters) {
  if (!partial_.empty() && !begins_character(partial_ + byte)) {
    characters += kReplyReplacementCharacter;
    partial_.clear();
  }
  partial_ += byte;
  const bool whole = character_at(partial_, 0).code_point >= 0;
  if (whole || !begins_character(partial_)) {
    characters += whole ? partial_ : kReplyReplacementCharacter;
    partial_.clear();
  }
}

// After each byte of the answer.
bool ReplyText::ends_with_stop_string() {
  constexpr size_t kLongestCallMarker = 512;
  if (stop_strings_.empty()) return false;
  if (recent_.size() > 2 * kLongestCallMarker) recent_.erase(0, kLongestCallMarker);
  recent_ += held_.back();
  if (in_call_ && (calls_.closer.empty() || !recent_.ends_with(calls_.closer))) return false;
  in_call_ = std::ranges::any_of(calls_.openers, [&](const std::string& opener) { return recent_.ends_with(opener); });
  const auto stop = std::ranges::find_if(stop_strings_, [&](const std::string& text) { return held_.ends_with(text); });
  if (stop != stop_strings_.end()) stop_string_ = *stop;
  return stop != stop_strings_.end();
}

// Returns as much of the answer so far as no stop string can take back.
std::string ReplyText::pass_stop_strings(std::string_view answer) {
  for (size_t at = 0; at < answer.size() && !stopped_; ++at) {
    held_ += answer[at];
    stopped_ = ends_with_stop_string();
    held_.resize(held_.size() - stop_string_.size());
  }
  const auto could_begin_stop = [&](std::string_view tail) {
    return std::ranges::any_of(stop_strings_, [&](const std::string& stop) { return stop.starts_with(tail); });
  };
  size_t final_size = stopped_ ? held_.size() : 0;
  while (final_size < held_.size() && !could_begin_stop(std::string_view(held_).substr(final_size))) ++final_size;
  std::string text = held_.substr(0, final_size);
  held_.erase(0, final_size);
  return text;
}

}  // namespace coppice
