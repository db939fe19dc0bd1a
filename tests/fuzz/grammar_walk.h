#pragma once

#include <random>

#include "text/grammar/reply_constraint.h"

namespace coppice {

// Follows a reply's grammar for some random bytes. Returns the text if it came to an end.
inline std::optional<std::string> walk_grammar(const grammar::ReplyRules& rules, size_t seed) {
  constexpr TokenId kStop = 256;
  static const grammar::Vocabulary kBytes = [] {
    std::vector<std::string> pieces(kStop + 1);
    for (int byte = 0; byte < kStop; ++byte) pieces[byte] = std::string(1, static_cast<char>(byte));
    return grammar::Vocabulary(std::vector<std::string_view>(pieces.begin(), pieces.end()), {kStop});
  }();
  const auto constraint = grammar::constrain_reply(kBytes, rules);
  std::minstd_rand random(seed);
  for (std::string text; text.size() < 200;) {
    if (!constraint->is_ready({})) constraint->prepare();
    constraint->forced({});
    const auto mask = constraint->mask({});
    if (is_in_mask(mask, kStop)) return text;
    std::string allowed;
    for (TokenId byte = 0; byte < kStop; ++byte) {
      const bool ends = std::string_view("\"'}])").find(static_cast<char>(byte)) != std::string_view::npos;
      if (is_in_mask(mask, byte)) allowed.append(ends ? 30 : 1, static_cast<char>(byte));
    }
    if (allowed.empty()) break;
    text += allowed[random() % allowed.size()];
    constraint->accept(static_cast<uint8_t>(text.back()));
  }
  return std::nullopt;
}

}  // namespace coppice
