#pragma once

#include <compare>
#include <string>

#include "base/json.h"

namespace coppice {

// A number as JSON spells it, so that 0.3 is a multiple of 0.1 and large integers compare exactly.
struct Decimal {
  static Decimal of(const Json& number);

  bool is_zero() const { return digits.empty(); }
  int fraction_digits() const { return std::max(0, static_cast<int>(digits.size()) - point); }
  bool is_multiple_of(const Decimal& divisor) const;
  Decimal operator-() const { return {!negative && !is_zero(), digits, point}; }
  bool operator==(const Decimal&) const = default;
  std::strong_ordering operator<=>(const Decimal& other) const;

  // The magnitude is 0.digits times ten to the power of `point`. The digits neither start nor end with a zero.
  bool negative = false;
  std::string digits{};
  int point = 0;
};

}  // namespace coppice
