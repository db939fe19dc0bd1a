#include "text/tools/literal_reader.h"

#include <fmt/core.h>

#include <charconv>
#include <nlohmann/json.hpp>
#include <utility>

#include "text/tools/tool_syntax.h"

namespace coppice {
namespace {

constexpr int kDeepestLiteral = kMaxJsonDepth - 8;
constexpr std::string_view kLiteralSpace = " \t\r\n";

// As JSON, if it is a number or one of the three words of JSON or of Python.
std::optional<std::string> bare_literal(std::string_view bare) {
  if (bare == "True" || bare == "False" || bare == "None")
    return bare == "True" ? "true" : bare == "False" ? "false" : "null";
  return Json::accept(bare) ? std::optional(std::string(bare)) : std::nullopt;
}

}  // namespace

char LiteralReader::peek() const {
  if (at_ == text_.size()) throw OutOfText();
  return text_[at_];
}

bool LiteralReader::sees(std::string_view word) const {
  if (rest().starts_with(word)) return true;
  if (!is_whole_ && word.starts_with(rest())) throw OutOfText();
  return false;
}

bool LiteralReader::take(std::string_view word) {
  if (!sees(word)) return false;
  at_ += word.size();
  return true;
}

void LiteralReader::skip_space() { at_ = std::min(text_.find_first_not_of(kLiteralSpace, at_), text_.size()); }

bool LiteralReader::next_is(std::string_view word) {
  skip_space();
  return take(word);
}

void LiteralReader::expect(std::string_view word) {
  if (next_is(word)) return;
  if (word.starts_with(rest())) throw OutOfText();
  throw Malformed();
}

std::string LiteralReader::word(std::string_view ends, size_t longest) {
  skip_space();
  const std::string_view ahead = rest().substr(0, longest);
  const size_t end = ahead.find_first_of(ends);
  if (end == std::string_view::npos && ahead.size() < longest) throw OutOfText();
  if (end == 0 || end == std::string_view::npos) throw Malformed();
  at_ += end;
  return std::string(ahead.substr(0, ahead.find_last_not_of(kLiteralSpace, end - 1) + 1));
}

void LiteralReader::append_escaped(std::string& out, std::string_view text) {
  constexpr std::string_view kNamed = "\"\\\n\r\t";
  for (const char byte : text) {
    if (const size_t named = kNamed.find(byte); named != std::string_view::npos) {
      out += {'\\', "\"\\nrt"[named]};
    } else if (static_cast<unsigned char>(byte) < ' ') {
      out += fmt::format("\\u{:04x}", static_cast<int>(byte));
    } else {
      out += byte;
    }
  }
}

// After a backslash.
void LiteralReader::escape(std::string& out) {
  const char letter = peek();
  if (const size_t known = kEscapeLetters.find(letter); known != std::string_view::npos) {
    at_ += 1;
    return append_escaped(out, kEscapeMeanings.substr(known, 1));
  }
  const size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
  if (digits > 0 && rest().size() <= digits && !is_whole_) throw OutOfText();
  const std::string_view hex = rest().substr(1, digits);
  uint32_t code = 0;
  if (digits == 0 ||
      std::from_chars(hex.begin(), hex.end(), code, 16).ptr - hex.begin() != static_cast<ptrdiff_t>(digits) ||
      code > 0x10FFFF) {
    return append_escaped(out, "\\");
  }
  at_ += 1 + digits;
  if (code > 0xFFFF) out += fmt::format("\\u{:04x}", 0xD7C0 + (code >> 10));
  out += fmt::format("\\u{:04x}", code > 0xFFFF ? 0xDC00 + (code & 0x3FF) : code);
}

bool LiteralReader::string(std::string& out) {
  for (const std::string_view quote : std::array<std::string_view, 5>{ToolSyntax::kQuote, R"(""")", "'''", "\"", "'"}) {
    if (!take(quote)) continue;
    out += '"';
    while (!take(quote)) {
      const char byte = peek();
      at_ += 1;
      byte == '\\' && quote != ToolSyntax::kQuote ? escape(out) : append_escaped(out, {&byte, 1});
    }
    out += '"';
    return true;
  }
  return false;
}

// Just after a quote. StringGrammar::readable_unescaped has the same rule.
bool LiteralReader::ends_unescaped_string(bool has_bare_quote) const {
  LiteralReader ahead = *this;
  const auto next_of = [&](size_t found) {
    if (found == std::string_view::npos && !is_whole_) throw OutOfText();
    ahead.at_ = found == std::string_view::npos ? text_.size() : found + 1;
    return found == std::string_view::npos ? '\0' : text_[found];
  };
  const auto next_solid = [&] { return next_of(text_.find_first_not_of(kLiteralSpace, ahead.at_)); };
  const auto next_mark = [&] { return next_of(text_.find_first_of("'=()", ahead.at_)); };
  const char first = next_solid();
  if (first != ',' && first != ')') return first == '\0' && ahead.rest().empty();
  if (!has_bare_quote) return true;
  if (first == ',') return next_mark() == '=';
  const char second = next_solid();
  return second == ']' || (second == ',' && next_mark() == '(');
}

// LFM's template puts single quotes around an argument and escapes none inside it.
bool LiteralReader::unescaped_string(std::string& out) {
  skip_space();
  if (sees("'''") || !take("'")) return false;
  out += '"';
  for (bool has_bare_quote = false;;) {
    const char byte = peek();
    at_ += 1;
    if (byte == '\'' && ends_unescaped_string(std::exchange(has_bare_quote, true))) break;
    byte == '\\' ? escape(out) : append_escaped(out, {&byte, 1});
  }
  out += '"';
  return true;
}

std::optional<std::string_view> LiteralReader::take_odd_key(std::string_view assign) {
  const size_t start = at_;
  for (const std::string_view odd : odd_keys_) {
    if (take(odd) && (sees(assign) || (assign != ">" && take(" ") && sees(assign)))) return odd;
    at_ = start;
  }
  return std::nullopt;
}

// It may have colons of its own, as a URL has. The last one before the value is the one that counts.
std::string LiteralReader::key_before_colon() {
  const std::string_view text = rest();
  const size_t first = text.find_first_of(":{}");
  const size_t end = text.find_first_of(",{}[]\"'<", first);
  if (end == std::string_view::npos) throw OutOfText();
  if (first == 0 || text[first] != ':') throw Malformed();
  const size_t last = text.rfind(':', end);
  std::string_view value = text.substr(last + 1, end - last - 1);
  value.remove_prefix(std::min(value.find_first_not_of(kLiteralSpace), value.size()));
  value = value.substr(0, value.find_last_not_of(kLiteralSpace) + 1);
  const size_t colon = value.empty() || bare_literal(value) ? last : first;
  at_ += colon;
  return std::string(text.substr(0, text.find_last_not_of(kLiteralSpace, colon - 1) + 1));
}

std::string LiteralReader::tag_name(std::string_view end) {
  if (const auto odd = take_odd_key(end)) return std::string(*odd);
  const std::string_view name = rest().substr(0, rest().find(end));
  if (name.size() == rest().size()) throw OutOfText();
  at_ += name.size();
  return std::string(name);
}

std::string LiteralReader::key(std::string_view assign) {
  skip_space();
  if (const auto odd = take_odd_key(assign)) return std::string(*odd);
  std::string quoted;
  if (!string(quoted)) return assign == ":" ? key_before_colon() : word(std::string(assign) + ",)}");
  const Json decoded = Json::parse(quoted, nullptr, false);
  if (!decoded.is_string()) throw Malformed();
  return decoded.get<std::string>();
}

void LiteralReader::members(std::string& out, std::string_view assign, std::string_view closer, int depth) {
  out += '{';
  for (bool first = true; !next_is(closer); first = false) {
    const std::string name = key(assign);
    expect(assign);
    out += first ? "\"" : ",\"";
    append_escaped(out, name);
    out += "\":";
    if (assign != "=" || !unescaped_string(out)) value(out, depth + 1);
    if (next_is(",")) continue;
    expect(closer);
    break;
  }
  out += '}';
}

void LiteralReader::value(std::string& out, int depth) {
  if (depth > kDeepestLiteral) throw Malformed();
  skip_space();
  if (string(out)) return;
  if (take("{")) return members(out, ":", "}", depth);
  if (const char* closer = take("[") ? "]" : take("(") ? ")" : nullptr) {
    out += '[';
    for (bool first = true; !next_is(closer); first = false) {
      peek();
      if (!first) out += ',';
      value(out, depth + 1);
      if (next_is(",")) continue;
      expect(closer);
      break;
    }
    out += ']';
    return;
  }
  const std::string bare = word(",)]}");
  if (const std::optional<std::string> literal = bare_literal(bare)) {
    out += *literal;
  } else {
    out += '"';
    append_escaped(out, bare);
    out += '"';
  }
}

}  // namespace coppice
