#pragma once

#include <optional>

#include "text/jinja/text.h"

// Python's string operations. Each byte of a result has the origin of the byte it was made from.
namespace coppice::jinja {

constexpr size_t kAbsent = std::string_view::npos;

enum class Side { kLeft, kRight, kBoth };

enum class Case {
  kUpper,
  kLower,
  kCapitalized,
  kTitle,        // str.title: a word starts after anything without case.
  kSpacedTitle,  // The title filter: a word starts after a space, a hyphen or an opening bracket.
};

// Both return a byte offset or kAbsent. The match lies wholly from `begin` on, or before `end`.
size_t find_first(std::string_view text, std::string_view needle, size_t begin = 0);
size_t find_last(std::string_view text, std::string_view needle, size_t end);

// Without `characters` or `separator` these work on white space. A negative count means no limit.
Text strip(const Text& text, Side side, std::optional<std::string_view> characters);
Vector<Text> split(const Text& text, Side from, std::optional<std::string_view> separator, int64_t max_splits);

Vector<Text> split_lines(const Text& text, bool keep_ends);
Text replace(const Text& text, std::string_view old_part, const Text& new_part, int64_t max_count);
Text change_case(const Text& text, Case target);
Text escape_html(const Text& text);
Text repeat(const Text& text, int64_t count);

}  // namespace coppice::jinja
