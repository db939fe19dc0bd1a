#include "text/thoughts.h"

#include <algorithm>
#include <utility>

namespace coppice {
namespace {

constexpr std::string_view kFramingSpace = " \t\r\n";

std::string_view without_trailing_space(std::string_view text) {
  return text.substr(0, text.find_last_not_of(kFramingSpace) + 1);
}

// Where the longest end of `text` starts that could grow into `marker`.
size_t start_of_partial_marker(std::string_view text, std::string_view marker) {
  size_t at = text.size() - std::min(text.size(), marker.size());
  while (!marker.starts_with(text.substr(at))) ++at;
  return at;
}

}  // namespace

ThoughtState thought_state_after(const PromptText& prompt, const ThoughtMarkers& markers) {
  const std::string_view text = without_trailing_space(prompt.text);
  const auto ends_with_markup = [&](const std::string& marker) {
    return !marker.empty() && text.ends_with(marker) &&
           std::ranges::none_of(prompt.literal_ranges, [&](const auto& range) {
             return range.first < text.size() && range.second > text.size() - marker.size();
           });
  };
  if (ends_with_markup(markers.open)) return ThoughtState::kOpen;
  return ends_with_markup(markers.close) ? ThoughtState::kClosed : ThoughtState::kUndecided;
}

ThoughtSplitter::ThoughtSplitter(ThoughtMarkers markers, ThoughtState start)
    : markers_(std::move(markers)),
      at_start_(!markers_.open.empty() && !markers_.close.empty()),
      in_thought_(at_start_ && start == ThoughtState::kOpen),
      in_framing_(in_thought_) {}

ReplyPiece ThoughtSplitter::push(std::string_view text) {
  held_ += text;
  ReplyPiece piece;
  if (at_start_ && !read_opening()) return piece;
  if (in_thought_ && !read_thought(piece.thought)) return piece;
  if (in_framing_) held_.erase(0, held_.find_first_not_of("\r\n"));
  in_framing_ = in_framing_ && held_.empty();
  piece.answer = std::exchange(held_, {});
  return piece;
}

ReplyPiece ThoughtSplitter::finish() {
  at_start_ = false;
  ReplyPiece piece = push("");
  piece.thought += without_trailing_space(std::exchange(held_, {}));
  return piece;
}

// Returns false while it is too early to tell. Models do repeat an opening that the prompt has already written.
bool ThoughtSplitter::read_opening() {
  const size_t first = std::min(held_.find_first_not_of(kFramingSpace), held_.size());
  const std::string_view rest = std::string_view(held_).substr(first);
  if (rest.starts_with(markers_.open)) {
    held_.erase(0, first + markers_.open.size());
    in_thought_ = in_framing_ = true;
  } else if (markers_.open.starts_with(rest)) {
    return false;
  }
  at_start_ = false;
  return true;
}

// Returns whether the thought has ended.
bool ThoughtSplitter::read_thought(std::string& thought) {
  if (in_framing_) held_.erase(0, held_.find_first_not_of(kFramingSpace));
  const size_t close = held_.find(markers_.close);
  in_thought_ = close == std::string::npos;
  const size_t end = in_thought_ ? start_of_partial_marker(held_, markers_.close) : close;
  thought = without_trailing_space(std::string_view(held_).substr(0, end));
  held_.erase(0, in_thought_ ? thought.size() : close + markers_.close.size());
  in_framing_ = !in_thought_ || (in_framing_ && thought.empty());
  return !in_thought_;
}

}  // namespace coppice
