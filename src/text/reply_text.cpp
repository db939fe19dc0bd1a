#include "text/reply_text.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "text/tokenizer/unicode.h"

namespace coppice {
namespace {

constexpr std::string_view kReplyReplacementCharacter = "\xEF\xBF\xBD";

}  // namespace

ReplyText::ReplyText(const Tokenizer& tokenizer, std::vector<std::string> stop_strings)
    : tokenizer_(tokenizer), stop_strings_(std::move(stop_strings)) {
  for (const std::string& stop : stop_strings_) {
    if (stop.empty()) fail(ErrorKind::kInvalidArgument, "a stop string is empty");
    if (valid_utf8_prefix(stop) < stop.size()) fail(ErrorKind::kInvalidArgument, "a stop string is not UTF-8");
  }
  // Of the stop strings that end at one place, the longest starts first and so wins.
  std::sort(stop_strings_.begin(), stop_strings_.end(),
            [](const std::string& a, const std::string& b) { return a.size() > b.size(); });
}

std::string ReplyText::push(TokenId token) {
  if (!tokenizer_.is_special(token)) {
    for (const char byte : tokenizer_.piece(token)) add_byte(byte);
  }
  const auto could_begin_stop = [&](std::string_view tail) {
    return std::any_of(stop_strings_.begin(), stop_strings_.end(),
                       [&](const std::string& stop) { return stop.starts_with(tail); });
  };
  size_t final_size = stopped_ ? held_.size() : 0;
  while (final_size < held_.size() && !could_begin_stop(std::string_view(held_).substr(final_size))) ++final_size;
  std::string text = held_.substr(0, final_size);
  held_.erase(0, final_size);
  return text;
}

std::string ReplyText::finish() {
  if (!partial_.empty()) add_character(kReplyReplacementCharacter);
  partial_.clear();
  return std::exchange(held_, {});
}

void ReplyText::add_byte(char byte) {
  if (!partial_.empty() && !begins_character(partial_ + byte)) {
    add_character(kReplyReplacementCharacter);
    partial_.clear();
  }
  partial_ += byte;
  const bool whole = character_at(partial_, 0).code_point >= 0;
  if (whole || !begins_character(partial_)) {
    add_character(whole ? partial_ : kReplyReplacementCharacter);
    partial_.clear();
  }
}

void ReplyText::add_character(std::string_view character) {
  if (stopped_) return;
  held_ += character;
  for (const std::string& stop : stop_strings_) {
    if (held_.ends_with(stop)) {
      held_.resize(held_.size() - stop.size());
      stopped_ = true;
      return;
    }
  }
}

}  // namespace coppice
