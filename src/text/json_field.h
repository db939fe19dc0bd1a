#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace coppice {

bool nested_deeper_than(const Json& json, int levels);

// A place in a request, which may be empty. Each accessor throws kInvalidArgument, naming the path, unless the value
// has the type it reads. The JSON must outlive the field.
class JsonField {
 public:
  JsonField(const Json& json, std::string path) : json_(&json), path_(std::move(path)) {}

  // Present and not null.
  bool given() const;
  const Json& json() const { return *json_; }

  JsonField operator[](std::string_view key) const;
  std::vector<JsonField> list() const;
  const Json& object() const;
  const std::string& string() const;
  bool boolean() const;
  double number(double low, double high) const;
  int64_t integer(int64_t low, int64_t high) const;
  // Refuses nesting past kMaxJsonDepth, which makes it safe to copy JSON that was not parsed by us.
  void check_depth() const;

  [[noreturn]] void expected(std::string_view description) const;
  [[noreturn]] void invalid(std::string_view problem) const;
  // Throws kUnsupported.
  [[noreturn]] void unsupported(std::string_view feature) const;

 private:
  const Json* json_;
  std::string path_;
};

}  // namespace coppice
