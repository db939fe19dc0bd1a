#include "text/jinja/value.h"

#include <algorithm>
#include <bit>

namespace coppice::jinja {

Value::Value(Kind kind, std::shared_ptr<void> object, int inner_depth)
    : kind_(kind), depth_(inner_depth + 1), object_(std::move(object)) {
  if (depth_ > kMaxValueDepth) {
    fail(ErrorKind::kOutOfMemory, "a value is nested more than {} levels deep", kMaxValueDepth);
  }
}

Value::Value(Text text) : Value(Kind::kString, share(std::move(text))) {}

Value Value::undefined(const Value& name) {
  return Value(Kind::kUndefined, name.is(Kind::kString) ? name.object_ : nullptr);
}

Value Value::boolean(bool value) {
  Value result(Kind::kBool);
  result.bits_ = value;
  return result;
}

Value Value::integer(int64_t value) {
  Value result(Kind::kInt);
  result.bits_ = value;
  return result;
}

Value Value::real(double value) {
  Value result(Kind::kFloat);
  result.bits_ = std::bit_cast<int64_t>(value);
  return result;
}

Value Value::safe_string(Text text) {
  Value result(std::move(text));
  result.safe_ = true;
  return result;
}

Value Value::sequence(Items items, Kind kind) {
  Budget::spend(items.size());
  uint16_t depth = 0;
  for (const Value& item : items) depth = std::max(depth, item.depth_);
  return Value(kind, share(std::move(items)), depth);
}

Value Value::strings(Vector<Text> texts) {
  return sequence(Items(std::make_move_iterator(texts.begin()), std::make_move_iterator(texts.end())));
}

Value Value::dict(Entries entries) {
  Budget::spend(entries.size());
  uint16_t depth = 0;
  for (const auto& [key, value] : entries) depth = std::max({depth, key.depth_, value.depth_});
  return Value(Kind::kDict, share(std::move(entries)), depth);
}

Value Value::name_space(Entries& attributes) {
  return Value(Kind::kNamespace, std::shared_ptr<void>(std::shared_ptr<void>(), &attributes));
}

Value Value::loop(const std::shared_ptr<Loop>& loop) { return Value(Kind::kLoop, loop, loop->sequence.depth_); }

Value Value::callable(Callable callable) {
  const int depth = callable.self.depth_;
  return Value(Kind::kCallable, share(std::move(callable)), depth);
}

bool Value::truthy() const {
  if (is_nothing()) return false;
  if (is_number()) return as_float() != 0;
  if (is(Kind::kString)) return !text().empty();
  if (is(Kind::kDict)) return !entries().empty();
  return !has_items() || is(Kind::kGenerator) || !items().empty();
}

std::string Value::describe() const {
  if (is(Kind::kUndefined) && object_) {
    return fmt::format("'{:.80}', which is undefined", static_cast<const Text*>(object_.get())->view());
  }
  constexpr const char* kNames[] = {"an undefined value",
                                    "none",
                                    "a boolean",
                                    "an integer",
                                    "a float",
                                    "a string",
                                    "a list",
                                    "a tuple",
                                    "a view",
                                    "a generator",
                                    "a dict",
                                    "a namespace",
                                    "a loop",
                                    "a function"};
  return kNames[static_cast<int>(kind_)];
}

void Value::require(bool holds, std::string_view expected) const {
  if (!holds) reject("expected {} but got {}", expected, describe());
}

int64_t Value::as_int() const {
  require(is_integral(), "an integer");
  return bits_;
}

double Value::as_float() const {
  require(is_number(), "a number");
  return is(Kind::kFloat) ? std::bit_cast<double>(bits_) : static_cast<double>(bits_);
}

const Text& Value::text() const {
  require(is(Kind::kString), "a string");
  return *static_cast<const Text*>(object_.get());
}

const Items& Value::items() const {
  require(has_items(), "a list");
  return *static_cast<const Items*>(object_.get());
}

const Entries& Value::entries() const {
  require(is(Kind::kDict), "a dict");
  return *static_cast<const Entries*>(object_.get());
}

Entries& Value::attributes() const {
  require(is(Kind::kNamespace), "a namespace");
  return *static_cast<Entries*>(object_.get());
}

const Loop& Value::as_loop() const {
  require(is(Kind::kLoop), "a loop");
  return *static_cast<const Loop*>(object_.get());
}

const Callable& Value::as_callable() const {
  require(is(Kind::kCallable), "a function or macro");
  return *static_cast<const Callable*>(object_.get());
}

bool equal(const Value& left, const Value& right) {
  Budget::spend();
  if (left.is_integral() && right.is_integral()) return left.as_int() == right.as_int();
  if (left.is_number() && right.is_number()) return left.as_float() == right.as_float();
  if (left.kind() != right.kind()) return false;
  if (left.is_nothing() || left.same_object(right)) return true;
  if (left.is(Kind::kString)) {
    if (left.text().size() != right.text().size()) return false;
    Budget::spend_bytes(left.text().size());
    return left.view() == right.view();
  }
  if (left.has_items()) {
    return std::equal(left.items().begin(), left.items().end(), right.items().begin(), right.items().end(),
                      [](const Value& a, const Value& b) { return equal(a, b); });
  }
  if (!left.is(Kind::kDict) || left.entries().size() != right.entries().size()) return false;
  return std::all_of(left.entries().begin(), left.entries().end(), [&](const auto& entry) {
    const Value* other = find_entry(right.entries(), entry.first);
    return other && equal(entry.second, *other);
  });
}

bool less(const Value& left, const Value& right) {
  Budget::spend();
  if (left.is_integral() && right.is_integral()) return left.as_int() < right.as_int();
  if (left.is_number() && right.is_number()) return left.as_float() < right.as_float();
  if (left.is(Kind::kString) && right.is(Kind::kString)) {
    Budget::spend_bytes(std::min(left.text().size(), right.text().size()));
    return left.view() < right.view();
  }
  if (!left.has_items() || left.kind() != right.kind()) {
    reject("cannot order {} and {}", left.describe(), right.describe());
  }
  const Items& a = left.items();
  const Items& b = right.items();
  for (size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
    if (!equal(a[i], b[i])) return less(a[i], b[i]);
  }
  return a.size() < b.size();
}

const Value* find_entry(const Entries& entries, const Value& key) {
  if (key.is(Kind::kString)) return find_entry(entries, key.view());
  for (const auto& entry : entries) {
    if (equal(entry.first, key)) return &entry.second;
  }
  return nullptr;
}

const Value* find_entry(const Entries& entries, std::string_view key) {
  Budget::spend(entries.size() * (16 + key.size()) / 128);
  for (const auto& entry : entries) {
    if (entry.first.is(Kind::kString) && entry.first.view() == key) return &entry.second;
  }
  return nullptr;
}

void set_entry(Entries& entries, const Value& key, Value value) {
  if (const Value* existing = find_entry(entries, key)) {
    *const_cast<Value*>(existing) = std::move(value);
  } else {
    entries.emplace_back(key, std::move(value));
  }
}

}  // namespace coppice::jinja
