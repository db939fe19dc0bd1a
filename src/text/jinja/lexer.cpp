#include "text/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "text/jinja/unicode.h"

namespace coppice::jinja {
namespace {

constexpr size_t kNoMatch = std::string_view::npos;

// Jinja reads every kind of line ending as \n, and drops the last one.
std::string normalize_newlines(std::string_view source) {
  std::string text;
  for (size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i, 2) != "\r\n") text += source[i] == '\r' ? '\n' : source[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  std::vector<Token> run() {
    while (true) {
      size_t open = source_.find('{', position_);
      while (open != kNoMatch && !is_one_of(open + 1, "{%#")) open = source_.find('{', open + 1);
      read_text(open);
      if (open == kNoMatch) break;
      const size_t inside = skip_sign(open + 2);
      if (at(open + 1) == '#') {
        skip_comment(inside);
      } else if (const size_t close = match_bare_tag(open, "raw"); close != kNoMatch) {
        read_raw(close);
      } else {
        read_code(inside, at(open + 1) == '%');
      }
    }
    add(TokenKind::kEnd, "");
    return std::move(tokens_);
  }

 private:
  char at(size_t offset) const { return offset < source_.size() ? source_[offset] : '\0'; }
  bool is_one_of(size_t offset, std::string_view bytes) const { return bytes.find(at(offset)) != kNoMatch; }
  bool is_digit_at(size_t offset) const { return at(offset) >= '0' && at(offset) <= '9'; }
  bool looking_at(size_t offset, std::string_view text) const { return source_.substr(offset).starts_with(text); }
  size_t skip_sign(size_t offset) const { return offset + is_one_of(offset, "+-"); }
  void add(TokenKind kind, std::string_view text) { tokens_.push_back({kind, std::string(text), line_}); }

  void move_to(size_t offset) {
    line_ += static_cast<int>(std::count(source_.begin() + position_, source_.begin() + offset, '\n'));
    position_ = offset;
  }

  // Emits the text up to the tag that opens at `open`, less what that tag trims.
  void read_text(size_t open) {
    std::string_view text = source_.substr(position_, open - position_);
    if (open != kNoMatch && at(open + 2) == '-') {
      text = without_trailing_spaces(text);
    } else if (open != kNoMatch && at(open + 2) != '+' && at(open + 1) != '{') {
      const size_t line_start = text.rfind('\n') + 1;
      const bool starts_line = line_start > 0 || position_ == 0 || at(position_ - 1) == '\n';
      if (starts_line && skip_spaces(text, line_start) == text.size()) text = text.substr(0, line_start);
    }
    if (!text.empty()) add(TokenKind::kText, text);
    move_to(std::min(open, source_.size()));
  }

  // Moves past a closing delimiter, which starts with its sign if it has one, and past what it trims.
  void close_tag(size_t close, bool trims_newline) {
    size_t end = skip_sign(close) + 2;
    if (at(close) == '-') {
      end = skip_spaces(source_, end);
    } else if (trims_newline && at(close) != '+' && at(end) == '\n') {
      ++end;
    }
    move_to(end);
  }

  void skip_comment(size_t inside) {
    const size_t close = source_.find("#}", inside);
    if (close == kNoMatch) fail_syntax(line_, "a comment is not closed");
    close_tag(close - (close > inside && is_one_of(close - 1, "+-")), true);
  }

  // Where the closing delimiter starts, if the tag at `open` holds just `name`.
  size_t match_bare_tag(size_t open, std::string_view name) const {
    if (at(open + 1) != '%') return kNoMatch;
    const size_t start = skip_spaces(source_, skip_sign(open + 2));
    if (!looking_at(start, name)) return kNoMatch;
    const size_t close = skip_spaces(source_, start + name.size());
    return looking_at(skip_sign(close), "%}") ? close : kNoMatch;
  }

  void read_raw(size_t close) {
    close_tag(close, false);
    for (size_t open = position_; (open = source_.find("{%", open)) != kNoMatch; ++open) {
      if (const size_t end = match_bare_tag(open, "endraw"); end != kNoMatch) {
        read_text(open);
        return close_tag(end, true);
      }
    }
    fail_syntax(line_, "a raw block is not closed");
  }

  void read_code(size_t inside, bool is_tag) {
    const int first_line = line_;
    add(is_tag ? TokenKind::kTagBegin : TokenKind::kOutputBegin, is_tag ? "{%" : "{{");
    move_to(inside);
    const std::string_view delimiter = is_tag ? "%}" : "}}";
    open_braces_ = 0;
    while (true) {
      move_to(skip_spaces(source_, position_));
      if (position_ == source_.size()) fail_syntax(first_line, fmt::format("'{}' is missing", delimiter));
      if (open_braces_ == 0 && looking_at(skip_sign(position_), delimiter)) break;
      if (is_digit_at(position_)) {
        read_number();
      } else if (is_one_of(position_, "'\"")) {
        read_string();
      } else if (!read_name()) {
        read_symbol();
      }
    }
    add(is_tag ? TokenKind::kTagEnd : TokenKind::kOutputEnd, delimiter);
    close_tag(position_, is_tag);
  }

  bool read_name() {
    size_t end = position_;
    while (end < source_.size()) {
      const auto [code, size] = character_at(source_, end);
      if (code != '_' && !is_letter(code) && !is_digit(code)) break;
      end += size;
    }
    if (end == position_) return false;
    add(TokenKind::kName, source_.substr(position_, end - position_));
    move_to(end);
    return true;
  }

  size_t skip_digits(size_t offset) const {
    while (is_digit_at(offset) || (at(offset) == '_' && is_digit_at(offset + 1))) ++offset;
    return offset;
  }

  void read_number() {
    const size_t whole_end = skip_digits(position_);
    size_t end = whole_end;
    // In `rows.0.1` the numbers are indices.
    if (at(position_ - 1) != '.') {
      if (at(end) == '.' && is_digit_at(end + 1)) end = skip_digits(end + 1);
      if (is_one_of(end, "eE") && is_digit_at(skip_sign(end + 1))) end = skip_digits(skip_sign(end + 1));
    }
    add(end == whole_end ? TokenKind::kInteger : TokenKind::kFloat, source_.substr(position_, end - position_));
    std::erase(tokens_.back().text, '_');
    move_to(end);
  }

  void read_string() {
    std::string text;
    size_t offset = position_ + 1;
    while (at(offset) != at(position_)) {
      if (offset + 1 >= source_.size()) fail_syntax(line_, "a string is not closed");
      if (at(offset) == '\\') {
        offset = read_escape(offset + 1, text);
      } else {
        text += at(offset++);
      }
    }
    add(TokenKind::kString, text);
    move_to(offset + 1);
  }

  // Decodes what follows a backslash, and returns the offset after it.
  size_t read_escape(size_t offset, std::string& text) const {
    const char kind = at(offset);
    if (const size_t simple = std::string_view("\\'\"abfnrtv").find(kind); simple != kNoMatch) {
      text += "\\'\"\a\b\f\n\r\t\v"[simple];
      return offset + 1;
    }
    if (kind == '\n') return offset + 1;
    const bool octal = kind >= '0' && kind <= '7';
    const size_t width = octal ? 3 : kind == 'x' ? 2 : kind == 'u' ? 4 : kind == 'U' ? 8 : 0;
    if (width == 0) {
      text += '\\';
      return offset;
    }
    const std::string_view digits = source_.substr(offset + !octal, width);
    uint32_t code = 0;
    const size_t used = std::from_chars(digits.begin(), digits.end(), code, octal ? 8 : 16).ptr - digits.begin();
    if ((!octal && used < width) || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) {
      fail_syntax(line_, fmt::format("a string has a bad \\{} escape", kind));
    }
    text += encode_utf8(code);
    return offset + !octal + used;
  }

  void read_symbol() {
    std::string_view symbol = source_.substr(position_, 2);
    constexpr std::string_view kPairs[] = {"//", "**", "==", "!=", "<=", ">="};
    if (std::find(std::begin(kPairs), std::end(kPairs), symbol) == std::end(kPairs)) {
      if (!is_one_of(position_, "+-*/%~[](){}<>=.:|,")) {
        const Character character = character_at(source_, position_);
        if (!is_printable(character.code)) fail_syntax(line_, "unexpected control character or stray byte");
        fail_syntax(line_, fmt::format("unexpected '{}'", source_.substr(position_, character.size)));
      }
      symbol = symbol.substr(0, 1);
    }
    if (symbol == "{") ++open_braces_;
    if (symbol == "}" && --open_braces_ < 0) fail_syntax(line_, "unexpected '}'");
    add(TokenKind::kSymbol, symbol);
    move_to(position_ + symbol.size());
  }

  std::string_view source_;
  size_t position_ = 0;
  int line_ = 1;
  int open_braces_ = 0;  // While a dict literal is open, }} does not end the tag.
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) { return Lexer(normalize_newlines(source)).run(); }

void fail_syntax(int line, std::string_view problem) {
  fail(ErrorKind::kCorrupt, "chat template, line {}: {}", line, problem);
}

}  // namespace coppice::jinja
