#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace coppice {

bool nested_deeper_than(const Json& json, int levels);
// Of a finite float: 0.7, where widening it would give 0.699999988079071.
Json json_number(float value);

// A place in a request, which may be empty. Each accessor throws kInvalidArgument, naming the path, unless the value
// has the type it reads. The JSON must outlive the field.
class JsonField {
 public:
  JsonField(const Json& json, std::string path) : json_(&json), path_(std::move(path)) {}

  // Present and not null.
  bool given() const;
  const std::string& path() const { return path_; }
  const Json& json() const { return *json_; }

  JsonField operator[](std::string_view key) const;
  std::vector<JsonField> list() const;
  std::vector<JsonField> list_or_empty() const { return given() ? list() : std::vector<JsonField>(); }
  // An object's keys and values, in linear time.
  std::vector<std::pair<std::string_view, JsonField>> members() const;
  const Json& object() const;
  const std::string& string() const;
  std::string string_or_empty() const { return given() ? string() : ""; }
  bool boolean() const;
  bool boolean_or(bool fallback) const { return given() ? boolean() : fallback; }
  double number(double low, double high) const;
  int64_t integer(int64_t low, int64_t high) const;
  // A whole number of at least `low`. One that no int holds is as good as no limit, and gives INT_MAX.
  int limit(int low) const;
  // Refuses nesting past kMaxJsonDepth, which makes it safe to copy JSON that was not parsed by us.
  void check_depth() const;

  [[noreturn]] void expected(std::string_view description) const;
  [[noreturn]] void invalid(std::string_view problem) const;
  // Throws kUnsupported.
  [[noreturn]] void unsupported(std::string_view feature) const;

 private:
  JsonField member(std::string_view key, const Json& value) const;

  const Json* json_;
  std::string path_;
};

}  // namespace coppice
