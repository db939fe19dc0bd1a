#pragma once

#include <map>

#include "text/schema/schema.h"

namespace coppice {

// Checks values against schemas. All its checks share one budget of steps, which grows with the values' sizes. As the
// specification has it, `format` is not checked.
class Validator {
 public:
  // Says where the value is invalid and by which keyword, or that it could not be checked. Nothing if it is valid.
  std::optional<std::string> find_fault(const Schema& schema, const Json& value);
  // These are false only if that is certain.
  bool may_hold(const Schema& schema, const Json& value);
  bool may_fail(const Schema& schema, const Json& value);
  // Nothing if it cannot be told.
  std::optional<bool> matches(const SchemaPattern& pattern, std::string_view text);

 private:
  using Evaluated = std::vector<bool>;  // For each member or item: whether some keyword has covered it.

  std::optional<bool> check(const Schema& schema, const Json& value);
  bool holds(const Schema& schema, const Json& value, Evaluated* evaluated);
  bool holds_afresh(const Schema& schema, const Json& value, Evaluated* evaluated);
  bool holds_as_scalar(const Schema& schema, const Json& value);
  bool holds_as_array(const Schema& schema, const Json& value, Evaluated* evaluated);
  bool holds_as_object(const Schema& schema, const Json& value, Evaluated* evaluated);
  bool holds_member(const Schema& schema, const std::string& name, const Json& member, bool& is_covered);
  bool holds_in_place(const Schema& schema, const Json& value, Evaluated* evaluated);
  bool must_match(const SchemaPattern& pattern, std::string_view text);
  std::string key_of(const Json& value);
  bool fault(const Json& value, const char* keyword);
  void spend(size_t steps);

  int64_t steps_left_ = 2'000'000;
  int depth_ = 0;
  std::map<std::pair<const Schema*, const Json*>, bool> verdicts_;
  const Json* faulty_ = nullptr;
  const char* keyword_ = "";
};

}  // namespace coppice
