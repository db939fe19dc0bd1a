#include "text/grammar/number_grammar.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace coppice::grammar {
namespace {

using Bound = NumberRange::Bound;

// What a double can hold.
constexpr int kLeastExponent = -324;
constexpr int kMostExponent = 308;
constexpr int kMostModulusDigits = 9;
constexpr int kMostPlainPlaces = 4;  // Python writes a smaller number with an exponent.

Bound bound_at(int value) { return {Decimal::of(value)}; }

// For the same digits with the point after the first.
std::optional<Bound> mantissa_of(std::optional<Bound> bound) {
  if (bound) bound->value.point = 1;
  return bound;
}

}  // namespace

NumberGrammar::NumberGrammar(Automaton& automaton)
    : automaton_(automaton), remainder_rule_(automaton.add_rule([this](std::span<const uint32_t> arguments) {
        return next_digit(arguments[0], arguments[1], arguments[2], arguments[3] != 0);
      })) {}

Expr NumberGrammar::digits(uint32_t min, uint32_t max) {
  return automaton_.repeat(automaton_.range('0', '9'), min, max);
}

Expr NumberGrammar::whole_part() {
  return automaton_.either({automaton_.text("0"), automaton_.then(automaton_.range('1', '9'), digits(0))});
}

Expr NumberGrammar::fraction() { return automaton_.maybe(automaton_.then(automaton_.text("."), digits(1))); }

Expr NumberGrammar::number(const NumberShape& shape) {
  const auto& [lower, upper] = shape.range;
  if (!lower && !upper && shape.divisors.empty()) {
    const Expr power =
        automaton_.sequence({automaton_.one_of("eE"), automaton_.maybe(automaton_.one_of("+-")), digits(1, 3)});
    const Expr rest = shape.is_integer ? kEmptyText : automaton_.then(fraction(), automaton_.maybe(power));
    return automaton_.sequence({automaton_.maybe(automaton_.text("-")), whole_part(), rest});
  }
  NumberRange mirrored;
  if (upper) mirrored.lower = {-upper->value, upper->exclusive};
  if (lower) mirrored.upper = {-lower->value, lower->exclusive};
  const Expr negative = !lower || lower->value.negative ? magnitude(shape, mirrored) : kNothing;
  return automaton_.either({magnitude(shape, shape.range), automaton_.then(automaton_.text("-"), negative)});
}

// The numbers of the range that need no sign.
Expr NumberGrammar::magnitude(const NumberShape& shape, const NumberRange& range) {
  NumberRange unsigned_range = range;
  unsigned_range.narrow({.lower = bound_at(0)});
  if (unsigned_range.is_empty()) return kNothing;
  std::vector<Expr> conditions = {
      within(automaton_.then(whole_part(), shape.is_integer ? kEmptyText : fraction()), unsigned_range)};
  bool may_have_exponent = !shape.is_integer;
  for (const Decimal& divisor : shape.divisors) {
    conditions.push_back(multiple_of(divisor));
    may_have_exponent = may_have_exponent && divisor.fraction_digits() > kMostPlainPlaces;
  }
  return automaton_.either({automaton_.both(conditions), may_have_exponent ? scientific(unsigned_range) : kNothing});
}

Expr NumberGrammar::within(Expr spelling, const NumberRange& range) {
  return automaton_.both({spelling, range.lower ? beyond(*range.lower, true) : kAnyText,
                          range.upper ? beyond(*range.upper, false) : kAnyText});
}

// Compares a plain number with the bound, digit by digit. It takes for granted that the number is well formed.
Expr NumberGrammar::beyond(const Bound& bound, bool above) {
  const Decimal& value = bound.value;
  const size_t whole_digits = std::max(value.point, 1);
  std::string text = std::string(std::max(1 - value.point, 0), '0') + value.digits;
  text.resize(std::max(text.size(), whole_digits), '0');
  if (text.size() > whole_digits) text.insert(whole_digits, ".");

  const Expr equal = bound.exclusive ? kNothing : automaton_.repeat(automaton_.one_of(".0"));
  const Expr greater = automaton_.sequence({kAnyText, automaton_.range('1', '9'), kAnyText});
  Expr rest = above ? automaton_.either({equal, greater}) : equal;
  for (size_t at = text.size(); at-- > 0;) {
    const char digit = text[at];
    const Expr decisive = digit == '.' ? kNothing
                          : above      ? automaton_.range(digit + 1, '9')
                                       : automaton_.range('0', digit - 1);
    const Expr ends_short = !above && at >= whole_digits ? kEmptyText : kNothing;
    rest = automaton_.either(
        {automaton_.then(automaton_.text({&digit, 1}), rest), automaton_.then(decisive, kAnyText), ends_short});
  }
  const Expr any_fraction = automaton_.maybe(automaton_.then(automaton_.text("."), kAnyText));
  const Expr same_length = automaton_.then(digits(whole_digits, whole_digits), any_fraction);
  const Expr other_length = above ? digits(whole_digits + 1) : digits(1, whole_digits - 1);
  return automaton_.either({automaton_.both({same_length, rest}), automaton_.then(other_length, any_fraction)});
}

Expr NumberGrammar::exponent(int least, int most) {
  const auto padded = [&](int from, int to) {
    if (from > to) return kNothing;
    return automaton_.then(automaton_.repeat(automaton_.text("0"), 0, 1),
                           within(whole_part(), {bound_at(from), bound_at(to)}));
  };
  const Expr positive = automaton_.then(automaton_.maybe(automaton_.text("+")), padded(std::max(least, 0), most));
  const Expr negative = automaton_.then(automaton_.text("-"), padded(std::max(-most, 1), -least));
  return automaton_.then(automaton_.one_of("eE"), automaton_.either({positive, negative}));
}

// The mantissa matters only where the exponent is that of a bound.
Expr NumberGrammar::scientific(const NumberRange& range) {
  if (range.upper && range.upper->value.is_zero()) return kNothing;
  const std::optional<Bound> lower = range.lower->value.is_zero() ? std::nullopt : range.lower;
  const int least = lower ? lower->value.point - 1 : kLeastExponent;
  const int most = range.upper ? range.upper->value.point - 1 : kMostExponent;
  const auto form = [&](const NumberRange& mantissas, int from, int to) {
    return automaton_.then(within(automaton_.then(automaton_.range('1', '9'), fraction()), mantissas),
                           exponent(from, to));
  };
  if (least == most) return form({mantissa_of(lower), mantissa_of(range.upper)}, least, most);
  return automaton_.either({form({.lower = mantissa_of(lower)}, least, least), form({}, least + 1, most - 1),
                            form({.upper = mantissa_of(range.upper)}, most, most)});
}

// A multiple of k/10^d has at most d places that are not zero, and its digits up to there are a multiple of k.
Expr NumberGrammar::multiple_of(const Decimal& divisor) {
  const std::string modulus =
      divisor.digits + std::string(std::max<int>(divisor.point - divisor.digits.size(), 0), '0');
  if (modulus.size() > kMostModulusDigits) return kAnyText;
  return with_remainder(std::stoi(modulus), 0, divisor.fraction_digits(), false);
}

Expr NumberGrammar::with_remainder(uint32_t modulus, uint32_t remainder, uint32_t places_left, bool in_fraction) {
  if (in_fraction && places_left == 0) return remainder == 0 ? automaton_.repeat(automaton_.text("0")) : kNothing;
  uint64_t if_ended = remainder;
  for (uint32_t place = 0; place < places_left; ++place) if_ended = if_ended * 10 % modulus;
  const Expr more = automaton_.call(remainder_rule_, {modulus, remainder, places_left, in_fraction ? 1U : 0U});
  return if_ended == 0 ? automaton_.maybe(more) : more;
}

Expr NumberGrammar::next_digit(uint32_t modulus, uint32_t remainder, uint32_t places_left, bool in_fraction) {
  std::vector<Expr> options;
  for (uint32_t digit = 0; digit < 10; ++digit) {
    const auto following = static_cast<uint32_t>((uint64_t{remainder} * 10 + digit) % modulus);
    options.push_back(
        automaton_.then(automaton_.range('0' + digit, '0' + digit),
                        with_remainder(modulus, following, places_left - (in_fraction ? 1 : 0), in_fraction)));
  }
  if (!in_fraction) {
    options.push_back(automaton_.then(automaton_.text("."), with_remainder(modulus, remainder, places_left, true)));
  }
  return automaton_.either(options);
}

}  // namespace coppice::grammar
