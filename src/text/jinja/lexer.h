#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace coppice::jinja {

enum class TokenKind {
  kText,
  kOutputBegin,
  kOutputEnd,
  kTagBegin,
  kTagEnd,
  kName,
  kString,  // With its escapes decoded.
  kInteger,
  kFloat,
  kSymbol,
  kEnd,
};

struct Token {
  TokenKind kind;
  std::string text;
  int line;
};

// Applies white-space control, with trim_blocks and lstrip_blocks on, and drops comments. The last token is kEnd.
std::vector<Token> tokenize(std::string_view source);

// Throws kCorrupt.
[[noreturn]] void fail_syntax(int line, std::string_view problem);

}  // namespace coppice::jinja
