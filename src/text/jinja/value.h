#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "text/jinja/text.h"

namespace coppice::jinja {

class Value;
struct Callable;
struct Loop;

using Items = Vector<Value>;
using Entries = Vector<std::pair<Value, Value>>;  // In insertion order, with distinct keys.

enum class Kind : uint8_t {
  kUndefined,
  kNone,
  kBool,
  kInt,
  kFloat,
  kString,
  kList,
  kTuple,
  kView,       // What range() and a dict's items(), keys() and values() return.
  kGenerator,  // What filters such as map and select return. Computed at once, but always true, as in Python.
  kDict,
  kNamespace,
  kLoop,
  kCallable,
};

// A Python value. Copies are cheap. Only namespaces can change, and those belong to the render and not to their
// values, so there are no cycles of ownership; nesting is bounded by kMaxValueDepth, so recursion over one is safe.
class Value {
 public:
  Value() = default;
  Value(Text text);  // NOLINT(google-explicit-constructor): most operations return their Text as a value.

  // `name` is the variable or key that was missing, for error messages.
  static Value undefined(const Value& name);
  static Value none() { return Value(Kind::kNone); }
  static Value boolean(bool value);
  static Value integer(int64_t value);
  static Value real(double value);
  static Value string(std::string_view text) { return Text(text); }
  // A string marked by the `safe` filter, which HTML-escapes whatever is added to it.
  static Value safe_string(Text text);
  static Value sequence(Items items, Kind kind = Kind::kList);
  static Value strings(Vector<Text> texts);
  static Value dict(Entries entries);
  static Value name_space(Entries& attributes);
  static Value loop(const std::shared_ptr<Loop>& loop);
  static Value callable(Callable callable);

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_integral() const { return is(Kind::kBool) || is(Kind::kInt); }
  bool is_number() const { return is_integral() || is(Kind::kFloat); }
  bool has_items() const { return kind_ >= Kind::kList && kind_ <= Kind::kGenerator; }
  bool is_safe() const { return safe_; }
  bool is_nothing() const { return is(Kind::kUndefined) || is(Kind::kNone); }
  bool truthy() const;
  bool same_object(const Value& other) const { return object_ == other.object_; }
  // Such as "a list", or "'tools', which is undefined".
  std::string describe() const;

  // Each rejects a value of another kind.
  int64_t as_int() const;
  double as_float() const;
  const Text& text() const;
  std::string_view view() const { return text().view(); }
  const Items& items() const;
  const Entries& entries() const;
  Entries& attributes() const;
  const Loop& as_loop() const;
  const Callable& as_callable() const;

 private:
  explicit Value(Kind kind, std::shared_ptr<void> object = nullptr, int inner_depth = 0);
  void require(bool holds, std::string_view expected) const;

  Kind kind_ = Kind::kUndefined;
  bool safe_ = false;
  uint16_t depth_ = 0;
  int64_t bits_ = 0;
  std::shared_ptr<void> object_;
};

// The `loop` variable.
struct Loop {
  Value sequence;
  size_t index = 0;
};

struct Scope;
struct Statement;

// A macro, a method bound to `self`, or a global function.
struct Callable {
  Value name;
  Value self = {};
  const Statement* macro = nullptr;
  std::weak_ptr<Scope> scope = {};  // Where the macro was defined.
};

bool equal(const Value& left, const Value& right);
// Python's <, which rejects values that have no order.
bool less(const Value& left, const Value& right);

const Value* find_entry(const Entries& entries, const Value& key);
const Value* find_entry(const Entries& entries, std::string_view key);
void set_entry(Entries& entries, const Value& key, Value value);

}  // namespace coppice::jinja
