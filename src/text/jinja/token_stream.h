#pragma once

#include <algorithm>

#include "base/error.h"
#include "text/jinja/lexer.h"
#include "text/jinja/limits.h"

namespace coppice::jinja {

// The parsers' place in a template. A "word" is a keyword or a symbol.
class TokenStream {
 public:
  // Held by each parsing function that can recurse.
  class Nesting {
   public:
    explicit Nesting(TokenStream& stream) : depth_(stream.depth_) {
      if (++depth_ > kMaxSyntaxDepth) stream.stop(fmt::format("nested more than {} levels deep", kMaxSyntaxDepth));
    }
    Nesting(const Nesting&) = delete;
    ~Nesting() { --depth_; }

   private:
    int& depth_;
  };

  explicit TokenStream(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  const Token& peek(size_t ahead = 0) const { return tokens_[std::min(position_ + ahead, tokens_.size() - 1)]; }
  int line() const { return peek().line; }
  bool at(TokenKind kind) const { return peek().kind == kind; }
  bool at(std::string_view word, size_t ahead = 0) const {
    const Token& token = peek(ahead);
    return (token.kind == TokenKind::kName || token.kind == TokenKind::kSymbol) && token.text == word;
  }

  const Token& next() {
    const Token& token = peek();
    ++position_;
    return token;
  }
  bool accept(std::string_view word) {
    if (!at(word)) return false;
    ++position_;
    return true;
  }
  void expect(std::string_view word) {
    if (!accept(word)) unexpected(fmt::format("'{}'", word));
  }
  const Token& expect(TokenKind kind, std::string_view description) {
    if (!at(kind)) unexpected(description);
    return next();
  }

  [[noreturn]] void stop(std::string_view problem) const { fail_syntax(line(), problem); }
  [[noreturn]] void unexpected(std::string_view wanted) const {
    if (at(TokenKind::kEnd)) stop(fmt::format("expected {} before the end of the template", wanted));
    stop(fmt::format("expected {} but found '{:.40}'", wanted, peek().text));
  }

 private:
  std::vector<Token> tokens_;
  size_t position_ = 0;
  int depth_ = 0;
};

}  // namespace coppice::jinja
