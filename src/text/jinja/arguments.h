#pragma once

#include <array>
#include <optional>
#include <span>

#include "text/jinja/value.h"

namespace coppice::jinja {

// An argument of a built-in function, which the call may have left out.
class Argument {
 public:
  Argument() = default;
  Argument(std::string_view name, const Value* value) : name_(name), value_(value) {}

  // Whether it was passed, as something other than none.
  bool given() const { return value_ && !value_->is(Kind::kNone); }
  const Value& required() const;
  Value value_or(const Value& fallback) const { return value_ ? *value_ : fallback; }
  bool flag() const { return value_ && value_->truthy(); }
  int64_t int_or(int64_t fallback) const { return given() ? value_->as_int() : fallback; }
  std::optional<std::string_view> optional_view() const;

 private:
  std::string_view name_;
  const Value* value_ = nullptr;
};

struct Arguments {
  Items positional;
  Entries named;

  // Matches the arguments to these parameters as Python does, and rejects any left over.
  template <class... Names>
  std::array<Argument, sizeof...(Names)> bind(Names... names) const {
    std::array<Argument, sizeof...(Names)> bound;
    bind_into(std::array<std::string_view, sizeof...(Names)>{names...}, bound);
    return bound;
  }

 private:
  void bind_into(std::span<const std::string_view> names, std::span<Argument> bound) const;
};

// A filter or a method.
using Builtin = Value (*)(const Value& self, const Arguments& arguments);

}  // namespace coppice::jinja
