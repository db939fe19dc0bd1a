#include "text/jinja/access.h"

#include "text/jinja/methods.h"
#include "text/jinja/sequences.h"

namespace coppice::jinja {
namespace {

std::optional<Value> loop_attribute(const Loop& loop, std::string_view name) {
  const int64_t size = std::ssize(loop.sequence.items());
  const auto index = static_cast<int64_t>(loop.index);
  if (name == "index0") return Value::integer(index);
  if (name == "index") return Value::integer(index + 1);
  if (name == "first") return Value::boolean(index == 0);
  if (name == "last") return Value::boolean(index == size - 1);
  if (name == "length") return Value::integer(size);
  if (name == "revindex") return Value::integer(size - index);
  if (name == "revindex0") return Value::integer(size - index - 1);
  if (name == "depth") return Value::integer(1);
  if (name == "depth0") return Value::integer(0);
  if (name == "previtem" && index > 0) return loop.sequence.items()[index - 1];
  if (name == "nextitem" && index + 1 < size) return loop.sequence.items()[index + 1];
  return std::nullopt;
}

std::optional<Value> own_attribute(const Value& object, const Value& name) {
  if (object.is(Kind::kNamespace)) {
    if (const Value* found = find_entry(object.attributes(), name)) return *found;
  }
  if (find_method(object, name.view())) return Value::callable({.name = name, .self = object});
  return object.is(Kind::kLoop) ? loop_attribute(object.as_loop(), name.view()) : std::nullopt;
}

std::optional<Value> own_item(const Value& object, const Value& key) {
  if (object.is(Kind::kUndefined)) reject("cannot look inside {}", object.describe());
  if (object.is(Kind::kDict)) {
    if (const Value* found = find_entry(object.entries(), key)) return *found;
  } else if (key.is_integral() && (object.is(Kind::kString) || (object.has_items() && !object.is(Kind::kGenerator)))) {
    return element_at(object, key.as_int());
  }
  return std::nullopt;
}

}  // namespace

Value get_attribute(const Value& object, const Value& name) {
  std::optional<Value> found = own_attribute(object, name);
  if (!found) found = own_item(object, name);
  return found ? std::move(*found) : Value::undefined(name);
}

Value get_item(const Value& object, const Value& key) {
  std::optional<Value> found = own_item(object, key);
  if (!found && key.is(Kind::kString)) found = own_attribute(object, key);
  return found ? std::move(*found) : Value::undefined(key);
}

}  // namespace coppice::jinja
