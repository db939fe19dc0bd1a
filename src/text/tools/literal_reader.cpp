#include "text/tools/literal_reader.h"

#include <fmt/core.h>

#include <charconv>
#include <nlohmann/json.hpp>

#include "text/tools/tool_syntax.h"

namespace coppice {
namespace {

constexpr int kDeepestLiteral = 64;
constexpr size_t kLongestBareWord = 256;
constexpr std::string_view kLiteralSpace = " \t\r\n";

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

std::string LiteralReader::word(std::string_view ends) {
  skip_space();
  const std::string_view ahead = rest().substr(0, kLongestBareWord);
  const size_t end = ahead.find_first_of(ends);
  if (end == std::string_view::npos && ahead.size() < kLongestBareWord) throw OutOfText();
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
  constexpr std::string_view kLetters = "nrtbfav0\\'\"/";
  constexpr std::string_view kMeanings("\n\r\t\b\f\a\v\0\\'\"/", kLetters.size());
  const char letter = peek();
  if (const size_t known = kLetters.find(letter); known != std::string_view::npos) {
    at_ += 1;
    return append_escaped(out, kMeanings.substr(known, 1));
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

std::string LiteralReader::key(std::string_view assign) {
  skip_space();
  std::string quoted;
  if (!string(quoted)) return word(std::string(assign) + ",)}");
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
    value(out, depth + 1);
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
  if (bare == "True" || bare == "False" || bare == "None") {
    out += bare == "True" ? "true" : bare == "False" ? "false" : "null";
  } else if (Json::accept(bare)) {
    out += bare;
  } else {
    out += '"';
    append_escaped(out, bare);
    out += '"';
  }
}

}  // namespace coppice
