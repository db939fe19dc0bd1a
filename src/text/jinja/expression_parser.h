#pragma once

#include "text/jinja/syntax.h"
#include "text/jinja/token_stream.h"

namespace coppice::jinja {

// Recursive descent, with Jinja's order of precedence.
class ExpressionParser {
 public:
  explicit ExpressionParser(TokenStream& tokens) : tokens_(tokens) {}

  Expression expression();
  // One expression, or a tuple without brackets. In the head of `for` and `if`, an `if` is not part of it.
  Expression tuple(bool allow_conditional = true);
  // What can be assigned to: a name, `namespace.name`, or a tuple of those.
  Expression target();
  // `name(arguments)`, applied to `input`.
  Expression filter(Expression input);
  Value name();

 private:
  using Type = Expression::Type;

  template <class... Operands>
  Expression node(Type type, Value value = {}, Operands... operands);
  void attach(Expression& parent, Expression operand);

  Expression disjunction();
  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression binary(int level);
  Expression signed_operand();
  Expression filters_and_tests(Expression input);
  Expression predicate(Expression input);
  Expression postfix(Expression object);
  Expression subscript(Expression object);
  Expression primary();
  Expression number();
  Expression collection(Type type, std::string_view close);
  Expression single_target();
  Expression with_arguments(Expression call);

  TokenStream& tokens_;
};

}  // namespace coppice::jinja
