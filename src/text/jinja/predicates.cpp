#include "text/jinja/predicates.h"

#include <unordered_map>

#include "text/jinja/methods.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"

namespace coppice::jinja {
namespace {

template <Kind... kinds>
bool is_any_kind(const Value& value) {
  return (value.is(kinds) || ...);
}

bool leaves_remainder(const Value& value, const Value& divisor, int64_t remainder) {
  return equal(apply_operator(Operator::kModulo, value, divisor), Value::integer(remainder));
}

bool printed_form_passes(const Value& value, std::string_view method) {
  const Value text = to_text(value);
  return find_method(text, method)(text, {}).truthy();
}

bool identical(const Value& left, const Value& right) {
  if (left.kind() != right.kind()) return false;
  return left.is_number() ? equal(left, right) : left.same_object(right);
}

}  // namespace

bool apply_predicate(std::string_view name, const Value& value, const Arguments& arguments) {
  using enum Kind;
  static const std::unordered_map<std::string_view, bool (*)(const Value&)> kUnary = {
      {"boolean", is_any_kind<kBool>},
      {"callable", is_any_kind<kCallable, kLoop, kUndefined>},
      {"defined", [](const Value& v) { return !v.is(kUndefined); }},
      {"escaped", [](const Value& v) { return v.is_safe(); }},
      {"even", [](const Value& v) { return leaves_remainder(v, Value::integer(2), 0); }},
      {"false", [](const Value& v) { return v.is(kBool) && !v.truthy(); }},
      {"float", is_any_kind<kFloat>},
      {"integer", is_any_kind<kInt>},
      {"iterable", is_any_kind<kString, kList, kTuple, kView, kGenerator, kDict, kLoop, kUndefined>},
      {"lower", [](const Value& v) { return printed_form_passes(v, "islower"); }},
      {"mapping", is_any_kind<kDict>},
      {"none", is_any_kind<kNone>},
      {"number", is_any_kind<kBool, kInt, kFloat>},
      {"odd", [](const Value& v) { return leaves_remainder(v, Value::integer(2), 1); }},
      {"sequence", is_any_kind<kString, kList, kTuple, kDict, kUndefined>},
      {"string", is_any_kind<kString>},
      {"true", [](const Value& v) { return v.is(kBool) && v.truthy(); }},
      {"undefined", is_any_kind<kUndefined>},
      {"upper", [](const Value& v) { return printed_form_passes(v, "isupper"); }},
  };
  using enum Operator;
  static const std::unordered_map<std::string_view, Operator> kComparisons = {
      {"==", kEqual},  {"eq", kEqual},   {"equalto", kEqual},   {"!=", kNotEqual},     {"ne", kNotEqual},
      {"<", kLess},    {"lt", kLess},    {"lessthan", kLess},   {"<=", kLessEqual},    {"le", kLessEqual},
      {">", kGreater}, {"gt", kGreater}, {">=", kGreaterEqual}, {"ge", kGreaterEqual}, {"greaterthan", kGreater},
      {"in", kIn},
  };

  if (const auto unary = kUnary.find(name); unary != kUnary.end()) {
    arguments.bind();
    return unary->second(value);
  }
  const auto other = [&]() -> const Value& { return arguments.bind("other")[0].required(); };
  if (const auto comparison = kComparisons.find(name); comparison != kComparisons.end()) {
    return apply_operator(comparison->second, value, other()).truthy();
  }
  if (name == "divisibleby") return leaves_remainder(value, other(), 0);
  if (name == "sameas") return identical(value, other());
  fail(ErrorKind::kUnsupported, "the test '{:.80}' is not supported", name);
}

}  // namespace coppice::jinja
