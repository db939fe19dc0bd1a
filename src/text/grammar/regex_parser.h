#pragma once

#include "text/grammar/char_set.h"

namespace coppice::grammar {

struct RegexNode {
  enum class Kind { kChars, kSequence, kChoice, kRepeat, kStart, kEnd, kAhead, kNotAhead };

  Kind kind = Kind::kSequence;
  std::vector<RegexNode> parts{};
  CharSet chars{};
  uint32_t min = 0;
  uint32_t max = 0;
  bool is_loosened = false;  // It stands in for something narrower, such as a back reference or a look behind.
};

// Reads ECMAScript's dialect. Nothing if the pattern is malformed, in another dialect, or too large.
std::optional<RegexNode> parse_regex(std::string_view pattern);

}  // namespace coppice::grammar
