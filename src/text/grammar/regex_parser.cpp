#include "text/grammar/regex_parser.h"

#include <cctype>
#include <charconv>

#include "text/grammar/automaton.h"
#include "text/schema/schema_pattern.h"
#include "text/tokenizer/unicode.h"

namespace coppice::grammar {
namespace {

constexpr size_t kLongestRegex = 8192;
constexpr int kDeepestRegex = 32;
constexpr int kMostCategories = 64;  // Each has hundreds of ranges.

class RegexParser {
 public:
  struct NotUnderstood {};

  explicit RegexParser(std::string_view pattern) : rest_(pattern) {}

  RegexNode parse() {
    RegexNode root = choice(0);
    require(rest_.empty());
    return root;
  }

 private:
  using Kind = RegexNode::Kind;

  static void require(bool holds) {
    if (!holds) throw NotUnderstood();
  }

  bool take(std::string_view word) {
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  std::string_view take_through(char end) {
    const size_t size = rest_.find(end);
    require(size != std::string_view::npos);
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size + 1);
    return taken;
  }

  uint32_t take_character() {
    require(!rest_.empty());
    const auto [code_point, size] = character_at(rest_, 0);
    require(code_point >= 0);
    rest_.remove_prefix(size);
    return code_point;
  }

  static uint32_t number(std::string_view digits, int base) {
    uint32_t value = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
    require(error == std::errc() && end == digits.end());
    return value;
  }

  uint32_t take_hex(size_t digits) {
    require(rest_.size() >= digits);
    const uint32_t value = number(rest_.substr(0, digits), 16);
    rest_.remove_prefix(digits);
    return value;
  }

  static RegexNode chars(CharSet set, bool is_loosened = false) {
    return {.kind = Kind::kChars, .chars = std::move(set), .is_loosened = is_loosened};
  }

  RegexNode choice(int depth) {
    require(depth <= kDeepestRegex);
    RegexNode options{.kind = Kind::kChoice};
    do {
      RegexNode sequence;
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') sequence.parts.push_back(repeated(atom(depth)));
      options.parts.push_back(std::move(sequence));
    } while (take("|"));
    return options;
  }

  // A brace that starts no count is itself.
  bool sees_count() const {
    const size_t end = rest_.find_first_not_of("0123456789,", 1);
    return rest_.starts_with('{') && end > 1 && end != std::string_view::npos && rest_[end] == '}';
  }

  RegexNode repeated(RegexNode part) {
    RegexNode repeat{.kind = Kind::kRepeat, .max = kUnbounded};
    if (take("+")) {
      repeat.min = 1;
    } else if (take("?")) {
      repeat.max = 1;
    } else if (sees_count()) {
      const std::string_view counts = take_through('}').substr(1);
      const size_t comma = counts.find(',');
      repeat.min = number(counts.substr(0, comma), 10);
      if (!counts.ends_with(',')) repeat.max = number(counts.substr(comma + 1), 10);
    } else if (!take("*")) {
      return part;
    }
    take("?");
    repeat.parts.push_back(std::move(part));
    return repeat;
  }

  RegexNode atom(int depth) {
    if (take("(")) return group(depth);
    if (take("[")) return character_class();
    if (take("^") || take("\\A")) return {.kind = Kind::kStart};
    if (take("$") || take("\\z") || take("\\Z")) return {.kind = Kind::kEnd};
    if (take("\\b") || take("\\B")) return {.is_loosened = true};
    if (take(".")) return chars(~CharSet::of("\r\n"));
    if (rest_.size() > 1 && rest_[0] == '\\' && rest_[1] >= '1' && rest_[1] <= '9') {
      rest_.remove_prefix(std::min(rest_.find_first_not_of("0123456789", 1), rest_.size()));
      return {.kind = Kind::kRepeat, .parts = {chars(CharSet::all(), true)}, .max = kUnbounded};
    }
    require(rest_.find_first_of("*+?") != 0 && !sees_count());
    return character_or_escape();
  }

  RegexNode group(int depth) {
    const bool looks_behind = take("?<=") || take("?<!");
    const Kind kind = take("?=") ? Kind::kAhead : take("?!") ? Kind::kNotAhead : Kind::kSequence;
    if (!looks_behind && kind == Kind::kSequence && !take("?:") && (take("?<") || take("?P<"))) take_through('>');
    RegexNode node{.kind = kind};
    node.parts.push_back(choice(depth + 1));
    require(take(")"));
    return looks_behind ? RegexNode{.is_loosened = true} : std::move(node);
  }

  RegexNode character_class() {
    const bool is_negated = take("^");
    std::vector<CharSet::Range> ranges;
    bool is_loosened = false;
    const auto only = [](const RegexNode& node) -> std::optional<uint32_t> {
      const auto& own = node.chars.ranges();
      return own.size() == 1 && own[0].first == own[0].last ? std::optional(own[0].first) : std::nullopt;
    };
    while (!take("]")) {
      require(!rest_.starts_with("[:"));  // POSIX's classes.
      const RegexNode member = character_or_escape();
      is_loosened = is_loosened || member.is_loosened;
      ranges.insert(ranges.end(), member.chars.ranges().begin(), member.chars.ranges().end());
      const std::optional<uint32_t> first = only(member);
      if (!first || rest_.starts_with("-]") || !take("-")) continue;
      const std::optional<uint32_t> last = only(character_or_escape());
      require(last && *first <= *last);
      ranges.push_back({*first, *last});
    }
    const CharSet set(std::move(ranges));
    return is_loosened ? chars(CharSet::all(), true) : chars(is_negated ? ~set : set);
  }

  RegexNode character_or_escape() {
    const auto single = [](uint32_t code_point) {
      require(code_point <= CharSet::kLast);
      return chars(CharSet(code_point, code_point));
    };
    if (!take("\\")) return single(take_character());
    const uint32_t letter = take_character();
    if (letter >= 0x80 || std::isalnum(static_cast<int>(letter)) == 0) return single(letter);
    constexpr std::string_view kLetters = "btnvfr";  // For the code points from 8 up.
    if (const size_t place = kLetters.find(static_cast<char>(letter)); place != std::string_view::npos) {
      return single(8 + place);
    }
    if (letter == '0' && rest_.find_first_of("0123456789") != 0) return single(0);
    if (letter == 'x') return single(take_hex(2));
    if (letter == 'u') return single(take("{") ? number(take_through('}'), 16) : take_hex(4));
    const std::optional<CharSet> set = named_class(static_cast<char>(std::tolower(static_cast<int>(letter))));
    if (!set) return chars(CharSet::all(), true);
    return chars(std::isupper(static_cast<int>(letter)) != 0 ? ~*set : *set);
  }

  // Nothing for a property other than a general category, such as a script.
  std::optional<CharSet> named_class(char letter) {
    if (letter == 'd') return CharSet('0', '9');
    if (letter == 'w') return CharSet('0', '9') | CharSet('A', 'Z') | CharSet('a', 'z') | CharSet::of("_");
    if (letter == 's') {
      std::vector<CharSet::Range> ranges = {{'\t', '\r'}, {0x2000, 0x200A}, {0x2028, 0x2029}};
      for (const uint32_t space : {0x20, 0xA0, 0x1680, 0x202F, 0x205F, 0x3000, 0xFEFF})
        ranges.push_back({space, space});
      return CharSet(std::move(ranges));
    }
    require(letter == 'p' && take("{") && ++categories_ <= kMostCategories);
    return CharSet::category(short_category_name(take_through('}')));
  }

  std::string_view rest_;
  int categories_ = 0;
};

}  // namespace

std::optional<RegexNode> parse_regex(std::string_view pattern) {
  if (pattern.size() > kLongestRegex) return std::nullopt;
  try {
    return RegexParser(pattern).parse();
  } catch (const RegexParser::NotUnderstood&) {
    return std::nullopt;
  }
}

}  // namespace coppice::grammar
