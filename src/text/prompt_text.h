#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

namespace coppice {

// A rendered prompt that remembers which bytes its users wrote, so that only the template's own markup can become
// control tokens.
struct PromptText {
  std::string text;
  std::vector<std::pair<size_t, size_t>> literal_ranges;  // Sorted, half-open byte ranges of users' text.
};

}  // namespace coppice
