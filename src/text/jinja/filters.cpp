#include "text/jinja/filters.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <unordered_map>

#include "base/numbers.h"
#include "text/jinja/interpolate.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/string_ops.h"

namespace coppice::jinja {
namespace {

Value default_filter(const Value& value, const Arguments& arguments) {
  const auto [fallback, if_false] = arguments.bind("default_value", "boolean");
  return value.is(Kind::kUndefined) || (if_false.flag() && !value.truthy()) ? fallback.value_or(Text()) : value;
}

Value string_filter(const Value& value, const Arguments& arguments) {
  arguments.bind();
  return value.is(Kind::kString) ? value : to_text(value);
}

Value safe_filter(const Value& value, const Arguments& arguments) {
  arguments.bind();
  return Value::safe_string(to_text(value));
}

Value escape_filter(const Value& value, const Arguments& arguments) {
  arguments.bind();
  return value.is_safe() ? value : Value::safe_string(escape_html(to_text(value)));
}

template <Case target>
Value case_filter(const Value& value, const Arguments& arguments) {
  arguments.bind();
  return change_case(to_text(value), target);
}

Value trim_filter(const Value& value, const Arguments& arguments) {
  const auto [characters] = arguments.bind("chars");
  return strip(string_filter(value, {}).text(), Side::kBoth, characters.optional_view());
}

Value replace_filter(const Value& value, const Arguments& arguments) {
  const auto [old_part, new_part, count] = arguments.bind("old", "new", "count");
  return replace(to_text(value), to_text(old_part.required()).view(), to_text(new_part.required()), count.int_or(-1));
}

Value format_filter(const Value& value, const Arguments& arguments) {
  return interpolate_percent(to_text(value), arguments.named.empty()
                                                 ? Value::sequence(arguments.positional, Kind::kTuple)
                                                 : Value::dict(arguments.named));
}

Text indentation(const Value& width) {
  return width.is(Kind::kString) ? width.text() : repeat(Text(" "), width.as_int());
}

Value indent_filter(const Value& value, const Arguments& arguments) {
  const auto [width, first, blank] = arguments.bind("width", "first", "blank");
  const Text prefix = indentation(width.value_or(Value::integer(4)));
  Text source = value.text();
  source.append("\n");
  const Vector<Text> lines = split_lines(source, false);
  Text result;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i > 0) result.append("\n");
    if (i == 0 ? first.flag() : blank.flag() || !lines[i].empty()) result.append(prefix);
    result.append(lines[i]);
  }
  return result;
}

// transformers' own tojson, which unlike Jinja's neither sorts keys nor escapes HTML.
Value tojson_filter(const Value& value, const Arguments& arguments) {
  const auto [ascii, indent, separators, sort] = arguments.bind("ensure_ascii", "indent", "separators", "sort_keys");
  JsonStyle style;
  style.ensure_ascii = ascii.flag();
  style.sort_keys = sort.flag();
  if (indent.given()) {
    style.indent = indentation(indent.required());
    style.item_separator = Text(",");
  }
  if (separators.given()) {
    const Items& pair = separators.required().items();
    if (pair.size() != 2) reject("tojson needs two separators");
    style.item_separator = pair[0].text();
    style.key_separator = pair[1].text();
  }
  return to_json_text(value, style);
}

// The whole of a string as a number, give or take surrounding spaces.
template <class Number, class... Base>
std::optional<Number> read_number(const Value& value, Base... base) {
  if (!value.is(Kind::kString)) return std::nullopt;
  const Text stripped = strip(value.text(), Side::kBoth, std::nullopt);
  std::string_view digits = stripped.view();
  Budget::spend(digits.size());
  if (digits.starts_with('+')) digits.remove_prefix(1);
  if constexpr (std::is_same_v<Number, double>) {
    return parse_double(digits);
  } else {
    Number number{};
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number, base...);
    return error == std::errc() && end == digits.end() ? std::optional(number) : std::nullopt;
  }
}

Value float_filter(const Value& value, const Arguments& arguments) {
  const auto [fallback] = arguments.bind("default");
  if (value.is_number() || value.is(Kind::kUndefined)) return Value::real(value.as_float());
  const std::optional<double> number = read_number<double>(value);
  return number ? Value::real(*number) : fallback.value_or(Value::real(0));
}

Value int_filter(const Value& value, const Arguments& arguments) {
  const auto [fallback, base] = arguments.bind("default", "base");
  if (value.is_number() || value.is(Kind::kUndefined)) return Value::integer(truncate_to_int(value));
  if (base.int_or(10) < 2 || base.int_or(10) > 36) reject("a number's base must be from 2 to 36");
  if (const auto number = read_number<int64_t>(value, static_cast<int>(base.int_or(10))))
    return Value::integer(*number);
  const std::optional<double> number = read_number<double>(value);
  if (!number || !std::isfinite(*number)) return fallback.value_or(Value::integer(0));
  return Value::integer(truncate_to_int(Value::real(*number)));
}

Value abs_filter(const Value& value, const Arguments& arguments) {
  arguments.bind();
  return std::signbit(value.as_float()) ? negate(value) : value;
}

Value round_filter(const Value& value, const Arguments& arguments) {
  const auto [precision, method] = arguments.bind("precision", "method");
  const int64_t digits = std::clamp<int64_t>(precision.int_or(0), -300, 300);
  const std::string_view how = method.optional_view().value_or("common");
  const double number = value.as_float();
  const double scale = std::pow(10.0, static_cast<double>(std::abs(digits)));
  const double scaled = digits < 0 ? number / scale : number * scale;
  const auto unscaled = [&](double whole) { return Value::real(digits < 0 ? whole * scale : whole / scale); };
  if (how == "ceil") return unscaled(std::ceil(scaled));
  if (how == "floor") return unscaled(std::floor(scaled));
  if (how != "common") reject("the rounding method must be common, ceil or floor");
  if (digits < 0) {
    const Value rounded = unscaled(std::nearbyint(scaled));
    return value.is_integral() ? Value::integer(truncate_to_int(rounded)) : rounded;
  }
  Budget::spend(500);  // For up to 600 digits.
  // Going through decimal digits rounds the exact value, where scaling would round twice.
  return value.is_integral() ? value : float_filter(Value::string(fmt::format("{:.{}f}", number, digits)), {});
}

}  // namespace

Value apply_filter(std::string_view name, const Value& value, const Arguments& arguments) {
  static const std::unordered_map<std::string_view, Builtin> kScalarFilters = {
      {"abs", abs_filter},
      {"capitalize", case_filter<Case::kCapitalized>},
      {"d", default_filter},
      {"default", default_filter},
      {"e", escape_filter},
      {"escape", escape_filter},
      {"float", float_filter},
      {"format", format_filter},
      {"indent", indent_filter},
      {"int", int_filter},
      {"lower", case_filter<Case::kLower>},
      {"replace", replace_filter},
      {"round", round_filter},
      {"safe", safe_filter},
      {"string", string_filter},
      {"title", case_filter<Case::kSpacedTitle>},
      {"tojson", tojson_filter},
      {"trim", trim_filter},
      {"upper", case_filter<Case::kUpper>},
  };
  const auto scalar = kScalarFilters.find(name);
  const Builtin filter = scalar != kScalarFilters.end() ? scalar->second : find_collection_filter(name);
  if (!filter) fail(ErrorKind::kUnsupported, "the filter '{:.80}' is not supported", name);
  return filter(value, arguments);
}

}  // namespace coppice::jinja
