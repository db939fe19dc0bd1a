#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace coppice {

// Reads values as models write them, in JSON, in Python or with bare keys, and appends them to `out` as JSON. The text
// may be only a start: whatever has been appended when it runs out would be the same with any continuation.
class LiteralReader {
 public:
  struct OutOfText {};
  struct Malformed {};

  // The escapes of one letter, and what each stands for. JSON has those before the apostrophe, and Python the rest.
  static constexpr std::string_view kEscapeLetters = "\"\\/bfnrt'av0";
  static constexpr std::string_view kEscapeMeanings{"\"\\/\b\f\n\r\t'\a\v\0", kEscapeLetters.size()};

  // A text that `is_whole` has no continuation, so its end is no reason to doubt what comes before.
  LiteralReader(std::string_view text, bool is_whole) : text_(text), is_whole_(is_whole) {}

  size_t position() const { return at_; }
  std::string_view rest() const { return text_.substr(at_); }
  void go_to(size_t position) { at_ = position; }

  char peek() const;
  bool sees(std::string_view word) const;
  bool take(std::string_view word);
  void skip_space();
  // These two skip white space first.
  bool next_is(std::string_view word);
  void expect(std::string_view word);
  // Up to any of `ends`, and without white space around it.
  std::string word(std::string_view ends, size_t longest = std::string_view::npos);

  void value(std::string& out, int depth = 0);
  // Members up to `closer`, each a key, `assign` and a value, as an object.
  void members(std::string& out, std::string_view assign, std::string_view closer, int depth = 0);
  // A quoted or bare key, decoded.
  std::string key(std::string_view assign);
  // The text before `end`, as it is.
  std::string tag_name(std::string_view end);
  // Bare keys that are tried first, since they hold what would otherwise end a key.
  void expect_keys(std::span<const std::string_view> keys) { odd_keys_ = keys; }

  static void append_escaped(std::string& out, std::string_view text);

 private:
  std::optional<std::string_view> take_odd_key(std::string_view assign);
  std::string key_before_colon();
  bool string(std::string& out);
  bool unescaped_string(std::string& out);
  bool ends_unescaped_string(bool has_bare_quote) const;
  void escape(std::string& out);

  std::string_view text_;
  bool is_whole_;
  size_t at_ = 0;
  std::span<const std::string_view> odd_keys_;
};

}  // namespace coppice
