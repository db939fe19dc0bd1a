#include "text/schema/decimal.h"

#include <nlohmann/json.hpp>

namespace coppice {

Decimal Decimal::of(const Json& number) {
  const std::string text = number.dump();
  Decimal result;
  const size_t exponent = text.find('e');
  bool in_fraction = false;
  for (const char letter : text.substr(0, exponent)) {
    if (letter == '-' || letter == '.') {
      (letter == '-' ? result.negative : in_fraction) = true;
    } else if (letter == '0' && result.digits.empty()) {
      result.point -= in_fraction ? 1 : 0;
    } else {
      result.digits += letter;
      result.point += in_fraction ? 0 : 1;
    }
  }
  if (exponent != std::string::npos) result.point += std::stoi(text.substr(exponent + 1));
  result.digits.resize(result.digits.find_last_not_of('0') + 1);
  return result.is_zero() ? Decimal{} : result;
}

bool Decimal::is_multiple_of(const Decimal& divisor) const {
  if (is_zero()) return true;
  // Both are scaled so that the divisor is its digits alone, of which there are at most 20.
  const int zeros = point - static_cast<int>(digits.size()) - (divisor.point - static_cast<int>(divisor.digits.size()));
  if (zeros < 0) return false;
  __uint128_t modulus = 0;
  for (const char digit : divisor.digits) modulus = modulus * 10 + (digit - '0');
  __uint128_t remainder = 0;
  for (const char digit : digits + std::string(zeros, '0')) remainder = (remainder * 10 + (digit - '0')) % modulus;
  return remainder == 0;
}

std::strong_ordering Decimal::operator<=>(const Decimal& other) const {
  const auto sign = [](const Decimal& number) { return number.is_zero() ? 0 : number.negative ? -1 : 1; };
  if (sign(*this) != sign(other)) return sign(*this) <=> sign(other);
  const Decimal& left = negative ? other : *this;
  const Decimal& right = negative ? *this : other;
  return left.point != right.point ? left.point <=> right.point : left.digits <=> right.digits;
}

}  // namespace coppice
