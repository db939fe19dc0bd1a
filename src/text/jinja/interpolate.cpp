#include "text/jinja/interpolate.h"

#include <charconv>

#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/string_ops.h"

namespace coppice::jinja {
namespace {

const Value& field_at(const Items& values, size_t index) {
  if (index >= values.size()) reject("too few values for the format string");
  return values[index];
}

const Value& field_named(const Entries& values, std::string_view name) {
  const Value* value = find_entry(values, name);
  if (!value) reject("no value for the format field '{:.80}'", name);
  return *value;
}

}  // namespace

Text interpolate_percent(const Text& pattern, const Value& values) {
  const std::string_view bytes = pattern.view();
  const Items list = values.is(Kind::kTuple) ? values.items() : Items{values};
  Text result;
  size_t used = 0;
  size_t copied = 0;
  for (size_t offset; (offset = find_first(bytes, "%", copied)) != kAbsent; copied = offset + 1) {
    result.append(pattern, copied, offset++);
    const Value* value = nullptr;
    if (bytes.substr(offset, 1) == "(") {
      const size_t close = find_first(bytes, ")", offset);
      if (close == kAbsent) reject("a format key is not closed");
      value = &field_named(values.entries(), bytes.substr(offset + 1, close - offset - 1));
      offset = close + 1;
    }
    const std::string_view conversion = bytes.substr(offset, 1);
    if (conversion == "%") {
      result.append(pattern, offset, offset + 1);
      continue;
    }
    if (!value) value = &field_at(list, used++);
    if (conversion == "s") {
      print(*value, result);
    } else if (conversion == "r") {
      result.append(to_repr(*value));
    } else if (conversion == "d" || conversion == "i") {
      print(Value::integer(truncate_to_int(*value)), result);
    } else {
      fail(ErrorKind::kUnsupported, "only %s, %r, %d and %i are supported in a format string");
    }
  }
  if (used < list.size() && !values.is(Kind::kDict)) reject("too many values for the format string");
  result.append(pattern, copied, bytes.size());
  return result;
}

Text interpolate_braces(const Text& pattern, const Arguments& arguments) {
  const std::string_view bytes = pattern.view();
  Budget::spend(bytes.size() / 4);
  Text result;
  size_t used = 0;
  size_t copied = 0;
  for (size_t open; (open = bytes.find_first_of("{}", copied)) != kAbsent;) {
    const bool doubled = open + 1 < bytes.size() && bytes[open + 1] == bytes[open];
    result.append(pattern, copied, open + doubled);
    const size_t close = doubled ? open + 1 : bytes.find('}', open);
    if (close == kAbsent || close == open) reject("a brace in the format string has no partner");
    copied = close + 1;
    if (doubled) continue;

    const std::string_view field = bytes.substr(open + 1, close - open - 1);
    if (field.find_first_of(":!.[") != kAbsent) {
      fail(ErrorKind::kUnsupported, "the format field '{:.80}' is not supported", field);
    }
    size_t index = field.empty() ? used++ : kAbsent;
    const bool numbered = std::from_chars(field.begin(), field.end(), index).ptr == field.end();
    print(numbered ? field_at(arguments.positional, index) : field_named(arguments.named, field), result);
  }
  result.append(pattern, copied, bytes.size());
  return result;
}

}  // namespace coppice::jinja
