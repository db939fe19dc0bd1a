#pragma once

#include "text/jinja/value.h"

namespace coppice::jinja {

enum class Operator {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
  kConcatenate,
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
  kIn,
  kNotIn,
};

// As in Python, except that an integer result beyond 64 bits is rejected.
Value apply_operator(Operator op, const Value& left, const Value& right);
Value negate(const Value& number);
int64_t truncate_to_int(const Value& number);

}  // namespace coppice::jinja
