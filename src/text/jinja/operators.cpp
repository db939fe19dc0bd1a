#include "text/jinja/operators.h"

#include <cmath>

#include "text/jinja/interpolate.h"
#include "text/jinja/print.h"
#include "text/jinja/sequences.h"
#include "text/jinja/string_ops.h"

namespace coppice::jinja {
namespace {

int64_t narrow(__int128 number) {
  if (number < INT64_MIN || number > INT64_MAX) reject("an integer does not fit in 64 bits");
  return static_cast<int64_t>(number);
}

int64_t integer_arithmetic(Operator op, __int128 a, __int128 b) {
  if (op == Operator::kAdd) return narrow(a + b);
  if (op == Operator::kSubtract) return narrow(a - b);
  if (op == Operator::kMultiply) return narrow(a * b);
  if (op == Operator::kPower) {
    int64_t power = 1;
    for (; b > 0; b /= 2, a = b > 0 ? narrow(a * a) : a) {
      if (b % 2 == 1) power = narrow(power * a);
    }
    return power;
  }
  const __int128 quotient = a / b - (a % b != 0 && (a < 0) != (b < 0));
  return narrow(op == Operator::kFloorDivide ? quotient : a - quotient * b);
}

double float_arithmetic(Operator op, double a, double b) {
  if (op == Operator::kAdd) return a + b;
  if (op == Operator::kSubtract) return a - b;
  if (op == Operator::kMultiply) return a * b;
  if (op == Operator::kDivide) return a / b;
  if (op == Operator::kPower) return std::pow(a, b);
  double remainder = std::fmod(a, b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  return op == Operator::kModulo ? std::copysign(remainder, b) : std::round((a - remainder) / b);
}

Value number_arithmetic(Operator op, const Value& left, const Value& right) {
  const bool divides = op == Operator::kDivide || op == Operator::kFloorDivide || op == Operator::kModulo;
  const bool inverts = op == Operator::kPower && right.as_float() < 0;
  if ((divides && !right.truthy()) || (inverts && !left.truthy())) reject("division by zero");
  if (left.is_integral() && right.is_integral() && op != Operator::kDivide && !inverts) {
    return Value::integer(integer_arithmetic(op, left.as_int(), right.as_int()));
  }
  return Value::real(float_arithmetic(op, left.as_float(), right.as_float()));
}

bool is_list_or_tuple(const Value& value) { return value.is(Kind::kList) || value.is(Kind::kTuple); }

Text concatenate(const Value& left, const Value& right) {
  Text text;
  if (left.is(Kind::kString) && right.is(Kind::kString)) text.reserve(left.text().size() + right.text().size());
  print(left, text);
  print(right, text);
  return text;
}

Value add_strings(const Value& left, const Value& right) {
  if (!left.is_safe() && !right.is_safe()) return concatenate(left, right);
  const auto escaped = [](const Value& side) { return side.is_safe() ? side : Value(escape_html(side.text())); };
  return Value::safe_string(concatenate(escaped(left), escaped(right)));
}

Value repeat_sequence(const Value& sequence, int64_t count) {
  if (sequence.is(Kind::kString)) return repeat(sequence.text(), count);
  const Items& once = sequence.items();
  Items items;
  for (; count > 0 && !once.empty(); --count) items.insert(items.end(), once.begin(), once.end());
  return Value::sequence(std::move(items), sequence.kind());
}

Value arithmetic(Operator op, const Value& left, const Value& right) {
  if (left.is_number() && right.is_number()) return number_arithmetic(op, left, right);
  if (op == Operator::kAdd && left.is(Kind::kString) && right.is(Kind::kString)) return add_strings(left, right);
  if (op == Operator::kAdd && is_list_or_tuple(left) && left.kind() == right.kind()) {
    Items items = left.items();
    items.insert(items.end(), right.items().begin(), right.items().end());
    return Value::sequence(std::move(items), left.kind());
  }
  if (op == Operator::kMultiply) {
    const Value& sequence = left.is_integral() ? right : left;
    const Value& count = left.is_integral() ? left : right;
    if (count.is_integral() && (sequence.is(Kind::kString) || is_list_or_tuple(sequence))) {
      return repeat_sequence(sequence, count.as_int());
    }
  }
  if (op == Operator::kModulo && left.is(Kind::kString)) return interpolate_percent(left.text(), right);
  constexpr const char* kSymbols[] = {"+", "-", "*", "/", "//", "%", "**"};
  reject("cannot apply {} to {} and {}", kSymbols[static_cast<int>(op)], left.describe(), right.describe());
}

}  // namespace

Value apply_operator(Operator op, const Value& left, const Value& right) {
  switch (op) {
    case Operator::kConcatenate:
      return concatenate(left, right);
    case Operator::kEqual:
      return Value::boolean(equal(left, right));
    case Operator::kNotEqual:
      return Value::boolean(!equal(left, right));
    case Operator::kLess:
      return Value::boolean(less(left, right));
    case Operator::kLessEqual:
      return Value::boolean(less(left, right) || equal(left, right));
    case Operator::kGreater:
      return Value::boolean(less(right, left));
    case Operator::kGreaterEqual:
      return Value::boolean(less(right, left) || equal(left, right));
    case Operator::kIn:
      return Value::boolean(contains(right, left));
    case Operator::kNotIn:
      return Value::boolean(!contains(right, left));
    default:
      return arithmetic(op, left, right);
  }
}

Value negate(const Value& number) {
  if (number.is_integral()) return Value::integer(integer_arithmetic(Operator::kSubtract, 0, number.as_int()));
  return Value::real(-number.as_float());
}

int64_t truncate_to_int(const Value& number) {
  if (number.is_integral()) return number.as_int();
  if (!(std::abs(number.as_float()) < 0x1p63)) reject("an integer does not fit in 64 bits");
  return static_cast<int64_t>(number.as_float());
}

}  // namespace coppice::jinja
