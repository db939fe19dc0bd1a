#pragma once

#include "text/schema/schema.h"

namespace coppice {

// Schemas that must all hold.
using Conjunction = std::vector<const Schema*>;

// Multiplies out the keywords that combine schemas: allOf, $ref, anyOf, oneOf, if, not and the dependent ones.
class Alternatives {
 public:
  explicit Alternatives(SchemaPool& pool) : pool_(pool) {}

  // Any value that meets `conjunction` meets all the other keywords of all the schemas in at least one of the results.
  // The reverse need not be so: a choice is left out if it cannot be expressed, or would make too many alternatives.
  std::vector<Conjunction> of(const Conjunction& conjunction);

 private:
  using Choice = std::vector<const Schema*>;  // At least one must hold.

  const std::vector<Choice>& choices_in(const Schema& schema);
  std::optional<Choice> ways_to_fail(const Schema& schema);
  Choice exclusive_branches(const Choice& branches);
  const Schema* negation_of(const Schema* schema);
  const Schema* all_of(const Conjunction& schemas);
  Schema& of_types(uint8_t types);
  Schema& with_property(std::string_view name, const Schema* value);

  SchemaPool& pool_;
  std::unordered_map<const Schema*, std::vector<Choice>> choices_;
  int64_t steps_left_ = 1'000'000;
};

}  // namespace coppice
