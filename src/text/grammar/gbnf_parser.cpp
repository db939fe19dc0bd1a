#include <utf8proc.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <unordered_map>

#include "base/error.h"
#include "text/grammar/automaton.h"
#include "text/grammar/gbnf.h"
#include "text/tokenizer/unicode.h"

namespace coppice::grammar {
namespace {

constexpr int kDeepestGbnf = 64;
constexpr std::string_view kRuleNameLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";

class GbnfParser {
 public:
  explicit GbnfParser(std::string_view source) : source_(source) {}

  Gbnf parse() {
    take("\xEF\xBB\xBF");
    for (skip_space(); at_ < source_.size();) {
      const std::string_view name = take_name();
      if (name.empty() || !take("::=")) mistake("expected a rule, as name ::= ...");
      const uint32_t rule = rule_named(name);
      if (!grammar_.nodes[rule].parts.empty()) mistake(fmt::format("{:.40} is defined twice", name));
      const uint32_t body = choice(0);
      grammar_.nodes[rule].parts = {body};
    }
    grammar_.root = rule_named("root");
    for (const Gbnf::Node& node : grammar_.nodes) {
      if (node.kind != Kind::kRule || !node.parts.empty()) continue;
      fail(ErrorKind::kInvalidArgument, "grammar: there is no rule named {:.40}", node.text);
    }
    return std::move(grammar_);
  }

 private:
  using Kind = Gbnf::Kind;

  [[noreturn]] void mistake(std::string_view problem) const {
    fail(ErrorKind::kInvalidArgument, "grammar: line {}: {}", 1 + std::ranges::count(source_.substr(0, at_), '\n'),
         problem);
  }

  bool sees(std::string_view word) const { return source_.substr(at_).starts_with(word); }

  bool take(std::string_view word) {
    if (!sees(word)) return false;
    at_ += word.size();
    return true;
  }

  void skip_space() {
    do {
      if (sees("#")) at_ = std::min(source_.find_first_of("\r\n", at_), source_.size());
      at_ = std::min(source_.find_first_not_of(" \t\r\n", at_), source_.size());
    } while (sees("#"));
  }

  std::string_view take_name() {
    const size_t start = at_;
    if (!sees(".")) at_ = std::min(source_.find_first_not_of(kRuleNameLetters, at_), source_.size());
    while (at_ > start && source_[at_ - 1] == '.') --at_;
    const std::string_view name = source_.substr(start, at_ - start);
    skip_space();
    return name;
  }

  // A rule goes on, over any lines, until the next one starts.
  bool sees_end_of_sequence() {
    if (at_ == source_.size() || sees("|") || sees(")")) return true;
    const size_t start = at_;
    const bool is_rule = !take_name().empty() && sees("::=");
    at_ = start;
    return is_rule;
  }

  uint32_t rule_named(std::string_view name) {
    const auto [entry, is_new] = rules_.try_emplace(name);
    if (is_new) entry->second = grammar_.add({.kind = Kind::kRule, .text = std::string(name)});
    return entry->second;
  }

  uint32_t joined(Kind kind, std::vector<uint32_t> parts) {
    return parts.size() == 1 ? parts[0] : grammar_.add({.kind = kind, .parts = std::move(parts)});
  }

  uint32_t choice(int depth) {
    std::vector<uint32_t> options;
    do {
      std::vector<uint32_t> parts;
      for (skip_space(); !sees_end_of_sequence();) parts.push_back(repeated(depth));
      options.push_back(joined(Kind::kSequence, std::move(parts)));
    } while (take("|"));
    return joined(Kind::kChoice, std::move(options));
  }

  uint32_t repeated(int depth) {
    uint32_t part = element(depth);
    for (skip_space();; skip_space()) {
      Gbnf::Node repeat{.kind = Kind::kRepeat, .parts = {part}, .max = kUnbounded};
      if (take("+")) {
        repeat.min = 1;
      } else if (take("?")) {
        repeat.max = 1;
      } else if (take("{")) {
        repeat.min = count().value_or(0);
        repeat.max = take(",") ? count().value_or(kUnbounded) : repeat.min;
        if (!take("}") || repeat.min > repeat.max) mistake("expected a count, as {2}, {2,} or {2,5}");
      } else if (!take("*")) {
        return part;
      }
      check_depth(++depth);
      part = grammar_.add(std::move(repeat));
    }
  }

  void check_depth(int depth) const {
    if (depth > kDeepestGbnf) mistake(fmt::format("a rule may be nested at most {} levels deep", kDeepestGbnf));
  }

  std::optional<uint32_t> count() {
    skip_space();
    uint32_t value = 0;
    const auto [end, error] = std::from_chars(source_.begin() + at_, source_.end(), value);
    if (error != std::errc()) return std::nullopt;
    at_ = end - source_.begin();
    skip_space();
    return value;
  }

  uint32_t element(int depth) {
    if (take("(")) {
      check_depth(depth + 1);
      const uint32_t group = choice(depth + 1);
      if (!take(")")) mistake("expected )");
      return group;
    }
    if (take("\"")) return grammar_.add({.kind = Kind::kText, .text = quoted_text()});
    if (take("[")) return grammar_.add({.kind = Kind::kChars, .chars = character_class()});
    if (take(".")) return grammar_.add({.kind = Kind::kChars, .chars = CharSet::all()});
    const std::string_view name = take_name();
    if (name.empty()) mistake("expected a quoted text, a class of characters, a group or the name of a rule");
    return rule_named(name);
  }

  std::string quoted_text() {
    std::string text;
    while (!take("\"")) {
      std::array<uint8_t, 4> bytes{};
      text.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(static_cast<int32_t>(character()), bytes.data()));
    }
    return text;
  }

  CharSet character_class() {
    const bool is_negated = take("^");
    std::vector<CharSet::Range> ranges;
    while (!take("]")) {
      const uint32_t first = character();
      ranges.push_back({first, !sees("-]") && take("-") ? character() : first});
      if (ranges.back().last < first) mistake("a range of characters runs backwards");
    }
    const CharSet set(std::move(ranges));
    return is_negated ? ~set : set;
  }

  uint32_t character() {
    const bool is_escape = take("\\");
    if (at_ == source_.size()) mistake("a quote or a bracket is never closed");
    const Character next = character_at(source_, at_);
    if (next.code_point < 0) mistake("this is not UTF-8");
    const char letter = source_[at_];
    at_ += next.size;
    if (!is_escape || std::isalnum(static_cast<uint8_t>(letter)) == 0) return next.code_point;
    constexpr std::string_view kLetters = "abtnvfr";  // For the code points from 7 up.
    if (const size_t place = kLetters.find(letter); place != std::string_view::npos) return 7 + place;
    if (letter == '0') return 0;
    const std::string_view hex = source_.substr(at_, letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0);
    uint32_t code_point = 0;
    const auto [end, error] = std::from_chars(hex.begin(), hex.end(), code_point, 16);
    if (error != std::errc() || end != hex.end() || code_point > CharSet::kLast) {
      mistake(fmt::format("\\{} starts no valid escape", letter));
    }
    at_ += hex.size();
    return code_point;
  }

  std::string_view source_;
  size_t at_ = 0;
  Gbnf grammar_;
  std::unordered_map<std::string_view, uint32_t> rules_;
};

}  // namespace

Gbnf parse_gbnf(std::string_view source) { return GbnfParser(source).parse(); }

}  // namespace coppice::grammar
