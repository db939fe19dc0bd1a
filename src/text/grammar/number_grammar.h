#pragma once

#include "text/grammar/automaton.h"
#include "text/schema/shapes.h"

namespace coppice::grammar {

// Makes the expressions for JSON's numbers. An integer has only digits. Any other number may be written plainly, or
// with one digit before the point and an exponent.
class NumberGrammar {
 public:
  explicit NumberGrammar(Automaton& automaton);
  NumberGrammar(const NumberGrammar&) = delete;
  NumberGrammar& operator=(const NumberGrammar&) = delete;

  Expr number(const NumberShape& shape);

 private:
  Expr digits(uint32_t min, uint32_t max = kUnbounded);
  Expr whole_part();
  Expr fraction();
  Expr magnitude(const NumberShape& shape, const NumberRange& range);
  Expr within(Expr spelling, const NumberRange& range);
  Expr beyond(const NumberRange::Bound& bound, bool above);
  Expr scientific(const NumberRange& range);
  Expr exponent(int least, int most);
  Expr multiple_of(const Decimal& divisor);
  Expr with_remainder(uint32_t modulus, uint32_t remainder, uint32_t places_left, bool in_fraction);
  Expr next_digit(uint32_t modulus, uint32_t remainder, uint32_t places_left, bool in_fraction);

  Automaton& automaton_;
  uint32_t remainder_rule_;
};

}  // namespace coppice::grammar
