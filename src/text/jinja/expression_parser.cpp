#include "text/jinja/expression_parser.h"

#include <charconv>

#include "base/numbers.h"

namespace coppice::jinja {
namespace {

struct Infix {
  std::string_view word;
  Operator op;
  int level;  // Higher binds tighter.
};

constexpr int kComparisonLevel = 0;
constexpr Infix kInfixes[] = {
    {"==", Operator::kEqual, 0},       {"!=", Operator::kNotEqual, 0}, {"<", Operator::kLess, 0},
    {"<=", Operator::kLessEqual, 0},   {">", Operator::kGreater, 0},   {">=", Operator::kGreaterEqual, 0},
    {"in", Operator::kIn, 0},          {"+", Operator::kAdd, 1},       {"-", Operator::kSubtract, 1},
    {"~", Operator::kConcatenate, 2},  {"*", Operator::kMultiply, 3},  {"/", Operator::kDivide, 3},
    {"//", Operator::kFloorDivide, 3}, {"%", Operator::kModulo, 3},    {"**", Operator::kPower, 4},
};

const Infix* peek_infix(const TokenStream& tokens) {
  for (const Infix& infix : kInfixes) {
    if (tokens.at(infix.word)) return &infix;
  }
  return nullptr;
}

}  // namespace

template <class... Operands>
Expression ExpressionParser::node(Type type, Value value, Operands... operands) {
  Expression result{.type = type, .line = tokens_.line(), .value = std::move(value)};
  (attach(result, std::move(operands)), ...);
  if (!result.operands.empty()) result.line = result.operands.front().line;
  return result;
}

void ExpressionParser::attach(Expression& parent, Expression operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  if (parent.height > kMaxExpressionHeight) {
    tokens_.stop(fmt::format("an expression chains more than {} operations", kMaxExpressionHeight));
  }
  parent.operands.push_back(std::move(operand));
}

Value ExpressionParser::name() { return Value::string(tokens_.expect(TokenKind::kName, "a name").text); }

Expression ExpressionParser::tuple(bool allow_conditional) {
  const auto item = [&] { return allow_conditional ? expression() : disjunction(); };
  Expression first = item();
  if (!tokens_.at(",")) return first;
  Expression all = node(Type::kTuple, {}, std::move(first));
  while (tokens_.accept(",") && !tokens_.at(")") && !tokens_.at(TokenKind::kTagEnd) &&
         !tokens_.at(TokenKind::kOutputEnd)) {
    attach(all, item());
  }
  return all;
}

Expression ExpressionParser::target() {
  const TokenStream::Nesting nesting(tokens_);
  Expression first = single_target();
  if (!tokens_.at(",")) return first;
  Expression all = node(Type::kTuple, {}, std::move(first));
  while (tokens_.accept(",") && !tokens_.at(")")) attach(all, single_target());
  return all;
}

Expression ExpressionParser::single_target() {
  if (tokens_.accept("(")) {
    Expression inner = target();
    tokens_.expect(")");
    return inner;
  }
  Expression variable = node(Type::kVariable, name());
  if (!tokens_.accept(".")) return variable;
  return node(Type::kAttribute, name(), std::move(variable));
}

Expression ExpressionParser::expression() {
  const TokenStream::Nesting nesting(tokens_);
  Expression result = disjunction();
  while (tokens_.accept("if")) {
    result = node(Type::kConditional, {}, std::move(result), disjunction());
    attach(result, tokens_.accept("else") ? expression() : node(Type::kConstant));
  }
  return result;
}

Expression ExpressionParser::disjunction() {
  Expression result = conjunction();
  while (tokens_.accept("or")) result = node(Type::kOr, {}, std::move(result), conjunction());
  return result;
}

Expression ExpressionParser::conjunction() {
  Expression result = negation();
  while (tokens_.accept("and")) result = node(Type::kAnd, {}, std::move(result), negation());
  return result;
}

Expression ExpressionParser::negation() {
  if (!tokens_.accept("not")) return comparison();
  const TokenStream::Nesting nesting(tokens_);
  return node(Type::kNot, {}, negation());
}

Expression ExpressionParser::comparison() {
  Expression chain = node(Type::kComparison, {}, binary(kComparisonLevel + 1));
  while (true) {
    if (const Infix* infix = peek_infix(tokens_)) {
      chain.operators.push_back(infix->op);
    } else if (tokens_.at("not") && tokens_.at("in", 1)) {
      tokens_.next();
      chain.operators.push_back(Operator::kNotIn);
    } else {
      break;
    }
    tokens_.next();
    attach(chain, binary(kComparisonLevel + 1));
  }
  return std::move(chain.operators.empty() ? chain.operands.front() : chain);
}

// Every operator groups to the left in Jinja, ** included.
Expression ExpressionParser::binary(int level) {
  Expression result = filters_and_tests(signed_operand());
  for (const Infix* infix; (infix = peek_infix(tokens_)) && infix->level >= level;) {
    tokens_.next();
    result = node(Type::kBinary, {}, std::move(result), binary(infix->level + 1));
    result.operators = {infix->op};
  }
  return result;
}

Expression ExpressionParser::signed_operand() {
  if (!tokens_.at("-") && !tokens_.at("+")) return postfix(primary());
  const TokenStream::Nesting nesting(tokens_);
  const bool minus = tokens_.next().text == "-";
  Expression negated = node(Type::kNegate, {}, signed_operand());
  if (minus) return negated;
  return node(Type::kNegate, {}, std::move(negated));
}

Expression ExpressionParser::filters_and_tests(Expression input) {
  while (true) {
    if (tokens_.accept("|")) {
      input = filter(std::move(input));
    } else if (tokens_.accept("is")) {
      input = predicate(std::move(input));
    } else {
      return input;
    }
  }
}

Expression ExpressionParser::filter(Expression input) {
  return with_arguments(node(Type::kFilter, name(), std::move(input)));
}

Expression ExpressionParser::predicate(Expression input) {
  const bool negated = tokens_.accept("not");
  Expression test = node(Type::kPredicate, name(), std::move(input));
  // One argument may follow without brackets, as in `n is divisibleby 3`.
  const bool keyword = tokens_.at("and") || tokens_.at("or") || tokens_.at("else") || tokens_.at("if");
  const bool bare_argument = (tokens_.at(TokenKind::kName) && !keyword) || tokens_.at(TokenKind::kString) ||
                             tokens_.at(TokenKind::kInteger) || tokens_.at(TokenKind::kFloat) || tokens_.at("[") ||
                             tokens_.at("{");
  if (bare_argument) {
    attach(test, postfix(primary()));
  } else {
    test = with_arguments(std::move(test));
  }
  if (!negated) return test;
  return node(Type::kNot, {}, std::move(test));
}

Expression ExpressionParser::with_arguments(Expression call) {
  if (!tokens_.accept("(")) return call;
  while (!tokens_.at(")")) {
    if (tokens_.at("=", 1)) {
      Value keyword = name();
      tokens_.next();
      attach(call, node(Type::kNamed, std::move(keyword), expression()));
    } else if (tokens_.at("*") || tokens_.at("**")) {
      const Type type = tokens_.next().text == "*" ? Type::kSpreadList : Type::kSpreadDict;
      attach(call, node(type, {}, expression()));
    } else {
      attach(call, expression());
    }
    if (!tokens_.accept(",")) break;
  }
  tokens_.expect(")");
  return call;
}

Expression ExpressionParser::postfix(Expression object) {
  while (true) {
    if (tokens_.accept(".")) {
      object = tokens_.at(TokenKind::kInteger) ? node(Type::kItem, {}, std::move(object), number())
                                               : node(Type::kAttribute, name(), std::move(object));
    } else if (tokens_.accept("[")) {
      object = subscript(std::move(object));
      tokens_.expect("]");
    } else if (tokens_.at("(")) {
      object = with_arguments(node(Type::kCall, {}, std::move(object)));
    } else {
      return object;
    }
  }
}

Expression ExpressionParser::subscript(Expression object) {
  const auto bound = [&] {
    return tokens_.at(":") || tokens_.at("]") ? node(Type::kConstant, Value::none()) : expression();
  };
  Expression result = node(Type::kItem, {}, std::move(object), tokens_.at(":") ? bound() : expression());
  if (!tokens_.accept(":")) return result;
  result.type = Type::kSlice;
  attach(result, bound());
  attach(result, tokens_.accept(":") ? bound() : node(Type::kConstant, Value::none()));
  return result;
}

Expression ExpressionParser::primary() {
  if (tokens_.at(TokenKind::kInteger) || tokens_.at(TokenKind::kFloat)) return number();
  if (tokens_.accept("[")) return collection(Type::kList, "]");
  if (tokens_.accept("{")) return collection(Type::kDict, "}");
  if (tokens_.accept("(")) {
    Expression inner = tokens_.at(")") ? node(Type::kTuple) : tuple();
    tokens_.expect(")");
    return inner;
  }
  Expression result = node(Type::kConstant);
  if (tokens_.at(TokenKind::kString)) {
    Text text;
    while (tokens_.at(TokenKind::kString)) text.append(tokens_.next().text);
    result.value = std::move(text);
    return result;
  }
  const std::string& word = tokens_.expect(TokenKind::kName, "an expression").text;
  if (word == "true" || word == "True" || word == "false" || word == "False") {
    result.value = Value::boolean(word == "true" || word == "True");
  } else if (word == "none" || word == "None") {
    result.value = Value::none();
  } else {
    result.type = Type::kVariable;
    result.value = Value::string(word);
  }
  return result;
}

Expression ExpressionParser::number() {
  const bool is_real = tokens_.at(TokenKind::kFloat);
  const std::string& digits = tokens_.next().text;
  if (is_real) {
    if (const auto real = parse_double(digits)) return node(Type::kConstant, Value::real(*real));
  } else if (int64_t whole = 0;
             std::from_chars(digits.data(), digits.data() + digits.size(), whole).ec == std::errc()) {
    return node(Type::kConstant, Value::integer(whole));
  }
  tokens_.stop("a number is out of range");
}

Expression ExpressionParser::collection(Type type, std::string_view close) {
  Expression result = node(type);
  while (!tokens_.at(close)) {
    attach(result, expression());
    if (type == Type::kDict) {
      tokens_.expect(":");
      attach(result, expression());
    }
    if (!tokens_.accept(",")) break;
  }
  tokens_.expect(close);
  return result;
}

}  // namespace coppice::jinja
