#include "text/schema/alternatives.h"

#include <algorithm>

namespace coppice {
namespace {

// Beyond one for each branch that is written in the schema.
constexpr size_t kMostMultipliedAlternatives = 64;
constexpr size_t kMostExclusiveBranches = 4;

// Whether its only keywords are type, required, properties, allOf and the bounds of numbers.
bool has_only_negatable_keywords(const Schema& schema) {
  const bool has_counts = schema.length != CountRange{} || schema.item_count != CountRange{} ||
                          schema.member_count != CountRange{} || schema.unique_items;
  const bool has_lists = !schema.prefix_items.empty() || !schema.pattern_properties.empty() ||
                         !schema.dependents.empty() || !schema.any_of.empty() || !schema.one_of.empty();
  const auto others = {schema.items,
                       schema.unevaluated_items,
                       schema.contains,
                       schema.property_names,
                       schema.additional_properties,
                       schema.unevaluated_properties,
                       schema.negated,
                       schema.condition};
  return !has_counts && !has_lists && !schema.choices && !schema.multiple_of && !schema.pattern &&
         std::ranges::all_of(others, [](const Schema* other) { return other == nullptr; });
}

}  // namespace

Schema& Alternatives::of_types(uint8_t types) {
  Schema& schema = pool_.add();
  schema.types = types;
  return schema;
}

Schema& Alternatives::with_property(std::string_view name, const Schema* value) {
  Schema& schema = pool_.add();
  schema.property_order = {name};
  schema.properties = {{name, value}};
  return schema;
}

const Schema* Alternatives::negation_of(const Schema* schema) {
  Schema& negation = pool_.add();
  negation.negated = schema;
  return &negation;
}

const Schema* Alternatives::all_of(const Conjunction& schemas) {
  Schema& schema = pool_.add();
  std::ranges::copy_if(schemas, std::back_inserter(schema.all_of), [](const Schema* part) { return part != nullptr; });
  return &schema;
}

std::optional<Alternatives::Choice> Alternatives::ways_to_fail(const Schema& schema) {
  const size_t count = schema.required.size() + schema.properties.size() + schema.all_of.size();
  if (!has_only_negatable_keywords(schema) || count > kMostMultipliedAlternatives) return std::nullopt;
  steps_left_ -= 200 * static_cast<int64_t>(1 + count);
  Choice ways;
  if (schema.types != JsonTypes::kAll) ways.push_back(&of_types(JsonTypes::kAll & ~schema.types));
  if (const auto& lower = schema.range.lower) {
    Schema& below = of_types(JsonTypes::kNumber);
    below.range.upper = {lower->value, !lower->exclusive};
    ways.push_back(&below);
  }
  if (const auto& upper = schema.range.upper) {
    Schema& above = of_types(JsonTypes::kNumber);
    above.range.lower = {upper->value, !upper->exclusive};
    ways.push_back(&above);
  }
  for (const std::string_view name : schema.required) {
    Schema& missing = with_property(name, pool_.nothing());
    missing.types = JsonTypes::kObject;
    ways.push_back(&missing);
  }
  for (const std::string_view name : schema.property_order) {
    Schema& wrong = with_property(name, negation_of(schema.properties.at(name)));
    wrong.types = JsonTypes::kObject;
    wrong.required = {name};
    ways.push_back(&wrong);
  }
  for (const Schema* part : schema.all_of) ways.push_back(negation_of(part));
  return ways;
}

// Most branches of a oneOf exclude one another anyway. Those that only ask for different members do not.
Alternatives::Choice Alternatives::exclusive_branches(const Choice& branches) {
  const auto asks_only_for_members = [](const Schema* branch) {
    return branch->properties.empty() && !branch->required.empty();
  };
  if (branches.size() > kMostExclusiveBranches || !std::ranges::all_of(branches, asks_only_for_members)) {
    return branches;
  }
  Choice exclusive;
  for (size_t chosen = 0; chosen < branches.size(); ++chosen) {
    Conjunction parts = {branches[chosen]};
    for (size_t other = 0; other < branches.size(); ++other) {
      if (other != chosen) parts.push_back(negation_of(branches[other]));
    }
    exclusive.push_back(all_of(parts));
  }
  return exclusive;
}

const std::vector<Alternatives::Choice>& Alternatives::choices_in(const Schema& schema) {
  const auto [entry, is_new] = choices_.try_emplace(&schema);
  std::vector<Choice>& choices = entry->second;
  if (!is_new) return choices;
  if (!schema.any_of.empty()) choices.push_back(schema.any_of);
  if (!schema.one_of.empty()) choices.push_back(exclusive_branches(schema.one_of));
  if (schema.negated != nullptr) {
    if (const auto ways = ways_to_fail(*schema.negated)) choices.push_back(*ways);
  }
  if (schema.condition != nullptr && (schema.if_true != nullptr || schema.if_false != nullptr)) {
    choices.push_back(
        {all_of({schema.condition, schema.if_true}), all_of({negation_of(schema.condition), schema.if_false})});
  }
  for (size_t i = 0; i < std::min(schema.dependents.size(), kMostMultipliedAlternatives); ++i) {
    const auto& [name, consequence] = schema.dependents[i];
    Schema& present = of_types(JsonTypes::kObject);
    present.required = {name};
    present.all_of = {consequence};
    choices.push_back({&with_property(name, pool_.nothing()), &present});
  }
  return choices;
}

std::vector<Conjunction> Alternatives::of(const Conjunction& conjunction) {
  struct Partial {
    Conjunction schemas;
    size_t opened = 0;  // How many of them have had their parts and choices added.
    uint8_t types = JsonTypes::kAll;
    std::vector<const Choice*> choices{};
  };
  std::vector<Conjunction> alternatives;
  std::unordered_set<const Choice*> met;
  size_t room = kMostMultipliedAlternatives;
  for (std::vector<Partial> stack = {{conjunction}}; !stack.empty();) {
    Partial partial = std::move(stack.back());
    stack.pop_back();
    std::unordered_set<const Schema*> included(partial.schemas.begin(), partial.schemas.end());
    for (; partial.opened < partial.schemas.size() && steps_left_ > 0; ++partial.opened) {
      const Schema& schema = *partial.schemas[partial.opened];
      partial.types &= schema.types;
      for (const Schema* part : schema.all_of) {
        if (included.insert(part).second) partial.schemas.push_back(part);
      }
      for (const Choice& choice : choices_in(schema)) partial.choices.push_back(&choice);
      steps_left_ -= 1 + std::ssize(schema.all_of);
    }
    if (partial.types == 0) continue;

    const Choice* choice = nullptr;
    while (choice == nullptr && !partial.choices.empty()) {
      choice = partial.choices.front();
      partial.choices.erase(partial.choices.begin());
      if (met.insert(choice).second) room += choice->size();
      const auto steps = std::ssize(*choice) * (std::ssize(partial.schemas) + std::ssize(partial.choices));
      if (alternatives.size() + stack.size() + choice->size() > room || steps > steps_left_) choice = nullptr;
      steps_left_ -= choice != nullptr ? steps : 1;
    }
    if (choice == nullptr) {
      alternatives.push_back(std::move(partial.schemas));
      continue;
    }
    for (auto branch = choice->rbegin(); branch != choice->rend(); ++branch) {
      stack.push_back(partial);
      if (!included.contains(*branch)) stack.back().schemas.push_back(*branch);
    }
  }
  return alternatives;
}

}  // namespace coppice
