#include "text/grammar/spelling.h"

#include <cctype>
#include <nlohmann/json.hpp>

#include "base/function_ref.h"
#include "base/json.h"
#include "text/tokenizer/unicode.h"
#include "text/tools/literal_reader.h"

namespace coppice::grammar {
namespace {

// Spells a range of digits. Places count down to 1.
using DigitSpeller = FunctionRef<Expr(int place, uint32_t first, uint32_t last)>;

// The numbers of a range, written with so many digits of so many bits. The first digit takes what bits are left.
Expr positional(Automaton& automaton, CharSet::Range range, int places, int bits, DigitSpeller digit) {
  if (places == 0) return kEmptyText;
  const int shift = bits * (places - 1);
  const uint32_t low = (1U << shift) - 1;
  uint32_t first = range.first >> shift;
  uint32_t last = range.last >> shift;
  const auto part = [&](uint32_t from, uint32_t to, CharSet::Range rest) {
    return automaton.then(digit(places, from, to), positional(automaton, rest, places - 1, bits, digit));
  };
  if (first == last) return part(first, first, {range.first & low, range.last & low});
  std::vector<Expr> options;
  if ((range.first & low) != 0) {
    options.push_back(part(first, first, {range.first & low, low}));
    first += 1;
  }
  if ((range.last & low) != low) {
    options.push_back(part(last, last, {0, range.last & low}));
    last -= 1;
  }
  if (first <= last) options.push_back(part(first, last, {0, low}));
  return automaton.either(options);
}

CharSet raw_in(Spelling spelling) {
  if (spelling == Spelling::kRaw) return CharSet::all();
  const CharSet printable = CharSet(' ', CharSet::kLast) & ~CharSet::of("\\");
  if (spelling == Spelling::kJson) return printable & ~CharSet::of("\"");
  const char* quote = spelling == Spelling::kInDoubleQuotes ? "\"" : spelling == Spelling::kInSingleQuotes ? "'" : "";
  return ~(CharSet::of("\\") | CharSet::of(quote));
}

}  // namespace

Speller::Speller(Automaton& automaton)
    : automaton_(automaton), rule_(automaton.add_rule([this](std::span<const uint32_t> arguments) {
        std::vector<CharSet::Range> ranges;
        for (size_t i = 1; i < arguments.size(); i += 2) ranges.push_back({arguments[i], arguments[i + 1]});
        return spell(CharSet(std::move(ranges)), static_cast<Spelling>(arguments[0]));
      })) {}

Expr Speller::one(const CharSet& chars, Spelling spelling) {
  const CharSet whole = chars & ~CharSet(0xD800, 0xDFFF);
  std::vector<uint32_t> arguments = {static_cast<uint32_t>(spelling)};
  for (const auto [first, last] : whole.ranges()) arguments.insert(arguments.end(), {first, last});
  automaton_.spend(4 + std::ssize(arguments) / 4);
  return arguments.size() == 1 ? kNothing : automaton_.call(rule_, arguments);
}

Expr Speller::exactly(std::string_view text, Spelling spelling, Expr rest) {
  if (spelling == Spelling::kRaw) return automaton_.text(text, rest);
  if (spelling == Spelling::kJson) {
    const std::string quoted = json_text(std::string(text));
    return automaton_.text(std::string_view(quoted).substr(1, quoted.size() - 2), rest);
  }
  for (size_t end = text.size(); end > 0;) {
    const auto [code_point, size] = character_before(text, end);
    if (code_point < 0) return kNothing;
    end -= size;
    // Nobody escapes these.
    const bool is_word = code_point < 0x80 && (std::isalnum(code_point) != 0 || code_point == '_');
    rest = automaton_.then(
        is_word ? automaton_.text(text.substr(end, 1)) : one(CharSet(code_point, code_point), spelling), rest);
  }
  return rest;
}

Expr Speller::spell(const CharSet& chars, Spelling spelling) {
  const Expr raw = utf8(chars & raw_in(spelling));
  if (spelling == Spelling::kRaw) return raw;
  return automaton_.either({raw, automaton_.then(automaton_.text("\\"), escaped(chars, spelling == Spelling::kJson))});
}

Expr Speller::utf8(const CharSet& chars) {
  constexpr uint32_t kFirstOfSize[] = {0, 0x80, 0x800, 0x10000, CharSet::kLast + 1};
  constexpr uint32_t kLeadOfSize[] = {0, 0xC0, 0xE0, 0xF0};
  std::vector<Expr> options;
  for (int size = 1; size <= 4; ++size) {
    const auto byte = [&](int place, uint32_t first, uint32_t last) {
      const uint32_t marks = place == size ? kLeadOfSize[size - 1] : 0x80;
      return automaton_.range(marks + first, marks + last);
    };
    const CharSet of_size = chars & CharSet(kFirstOfSize[size - 1], kFirstOfSize[size] - 1);
    for (const auto range : of_size.ranges()) options.push_back(positional(automaton_, range, size, 6, byte));
  }
  return automaton_.either(options);
}

Expr Speller::hex(CharSet::Range range, int digits) {
  return positional(automaton_, range, digits, 4, [&](int /*place*/, uint32_t first, uint32_t last) {
    const auto letters = [&](char a) {
      return last < 10 ? kNothing : automaton_.range(a + std::max(first, 10U) - 10, a + last - 10);
    };
    return automaton_.either({automaton_.range('0' + first, '0' + std::min(last, 9U)), letters('a'), letters('A')});
  });
}

// What may follow a backslash.
Expr Speller::escaped(const CharSet& chars, bool is_json) {
  constexpr std::string_view kLetters = LiteralReader::kEscapeLetters;
  std::vector<Expr> options;
  for (size_t i = 0; i < (is_json ? kLetters.find('\'') : kLetters.size()); ++i) {
    if (chars.contains(LiteralReader::kEscapeMeanings[i])) options.push_back(automaton_.text(kLetters.substr(i, 1)));
  }
  const auto add_numbered = [&](const char* letter, uint32_t last, int digits) {
    const CharSet fitting = chars & CharSet(0, last);
    for (const auto range : fitting.ranges()) {
      options.push_back(automaton_.then(automaton_.text(letter), hex(range, digits)));
    }
  };
  add_numbered("u", 0xFFFF, 4);
  if (!is_json) {
    add_numbered("x", 0xFF, 2);
    add_numbered("U", CharSet::kLast, 8);
  }
  const auto surrogate = [&](int place, uint32_t first, uint32_t last) {
    const uint32_t base = place == 2 ? 0xD800 : 0xDC00;
    return automaton_.then(automaton_.text(place == 2 ? "u" : "\\u"), hex({base + first, base + last}, 4));
  };
  const CharSet astral = chars & CharSet(0x10000, CharSet::kLast);
  for (const auto [first, last] : astral.ranges()) {
    options.push_back(positional(automaton_, {first - 0x10000, last - 0x10000}, 2, 10, surrogate));
  }
  return automaton_.either(options);
}

}  // namespace coppice::grammar
