#include <algorithm>
#include <charconv>
#include <unordered_map>

#include "text/jinja/access.h"
#include "text/jinja/filters.h"
#include "text/jinja/operators.h"
#include "text/jinja/predicates.h"
#include "text/jinja/print.h"
#include "text/jinja/sequences.h"
#include "text/jinja/string_ops.h"

namespace coppice::jinja {
namespace {

// Follows an `attribute` argument: an index, or a dotted path such as "function.name".
Value follow_path(Value item, const Value& path) {
  if (path.is(Kind::kNone)) return item;
  if (!path.is(Kind::kString)) return get_item(item, path);
  for (Text& part : split(path.text(), Side::kLeft, ".", -1)) {
    const std::string_view name = part.view();
    int64_t index = 0;
    const auto [end, error] = std::from_chars(name.begin(), name.end(), index);
    item = get_item(item, error == std::errc() && end == name.end() ? Value::integer(index) : Value(std::move(part)));
  }
  return item;
}

// What each item is compared by.
Items comparison_keys(const Items& items, const Value& path, bool case_sensitive) {
  Items keys;
  for (const Value& item : items) {
    const Value key = follow_path(item, path);
    keys.push_back(!case_sensitive && key.is(Kind::kString) ? change_case(key.text(), Case::kLower) : key);
  }
  return keys;
}

Value path_of(const Argument& attribute) { return attribute.value_or(Value::none()); }

// Jinja's map and select take any false value, none included, as empty.
Value iterate_if_true(const Value& value) { return iterate(value.truthy() ? value : Value()); }

Arguments arguments_after(const Arguments& arguments, size_t count) {
  return {Items(arguments.positional.begin() + count, arguments.positional.end()), arguments.named};
}

Value length_filter(const Value& value, const Arguments& arguments) {
  arguments.bind();
  return Value::integer(length_of(value));
}

Value list_filter(const Value& value, const Arguments& arguments) {
  arguments.bind();
  return Value::sequence(iterate(value).items());
}

template <bool first>
Value end_filter(const Value& value, const Arguments& arguments) {
  arguments.bind();
  if (value.is(Kind::kString)) return element_at(value, first ? 0 : -1);
  const Value all = iterate(value);
  if (all.items().empty()) return {};
  return first ? all.items().front() : all.items().back();
}

Value reverse_filter(const Value& value, const Arguments& arguments) {
  arguments.bind();
  if (value.is(Kind::kString)) return slice(value, Value::none(), Value::none(), Value::integer(-1));
  const Value all = iterate(value);
  return Value::sequence(Items(all.items().rbegin(), all.items().rend()),
                         value.is(Kind::kGenerator) ? Kind::kList : Kind::kGenerator);
}

Value items_filter(const Value& value, const Arguments& arguments) {
  arguments.bind();
  return Value::sequence(value.is(Kind::kUndefined) ? Items() : entry_pairs(value), Kind::kGenerator);
}

Value join_filter(const Value& value, const Arguments& arguments) {
  const auto [separator, attribute] = arguments.bind("d", "attribute");
  const Value all = iterate(value);
  Text text;
  for (const Value& item : all.items()) {
    Budget::spend();
    if (&item != all.items().data()) print(separator.value_or({}), text);
    print(follow_path(item, path_of(attribute)), text);
  }
  return text;
}

Value sort_filter(const Value& value, const Arguments& arguments) {
  const auto [reverse, case_sensitive, attribute] = arguments.bind("reverse", "case_sensitive", "attribute");
  const Value all = iterate(value);
  // "a,b" sorts by a and then by b, which is a stable sort by b and then one by a.
  const Value path = path_of(attribute);
  const Value paths =
      path.is(Kind::kString) ? Value::strings(split(path.text(), Side::kLeft, ",", -1)) : Value::sequence({path});
  Items items = all.items();
  for (auto each = paths.items().rbegin(); each != paths.items().rend(); ++each) {
    Items keys = comparison_keys(items, *each, case_sensitive.flag());
    // Inside a list, equal keys need no order of their own: two missing attributes are not an error.
    for (Value& key : keys) key = Value::sequence({key});
    items = sorted_by(items, keys, reverse.flag());
  }
  return Value::sequence(std::move(items));
}

Value dictsort_filter(const Value& value, const Arguments& arguments) {
  const auto [case_sensitive, by, reverse] = arguments.bind("case_sensitive", "by", "reverse");
  const std::string_view member = by.optional_view().value_or("key");
  if (member != "key" && member != "value") reject("dictsort sorts by 'key' or 'value'");
  const Items pairs = entry_pairs(value);
  const Items keys = comparison_keys(pairs, Value::integer(member == "key" ? 0 : 1), case_sensitive.flag());
  return Value::sequence(sorted_by(pairs, keys, reverse.flag()));
}

Value unique_filter(const Value& value, const Arguments& arguments) {
  const auto [case_sensitive, attribute] = arguments.bind("case_sensitive", "attribute");
  const Value all = iterate(value);
  const Items keys = comparison_keys(all.items(), path_of(attribute), case_sensitive.flag());
  Items kept;
  for (auto key = keys.begin(); key != keys.end(); ++key) {
    if (std::none_of(keys.begin(), key, [&](const Value& earlier) { return equal(earlier, *key); })) {
      kept.push_back(all.items()[key - keys.begin()]);
    }
  }
  return Value::sequence(std::move(kept), Kind::kGenerator);
}

template <bool largest>
Value extreme_filter(const Value& value, const Arguments& arguments) {
  const auto [case_sensitive, attribute] = arguments.bind("case_sensitive", "attribute");
  const Value all = iterate(value);
  const Items keys = comparison_keys(all.items(), path_of(attribute), case_sensitive.flag());
  if (keys.empty()) return {};
  const auto best =
      largest ? std::max_element(keys.begin(), keys.end(), less) : std::min_element(keys.begin(), keys.end(), less);
  return all.items()[best - keys.begin()];
}

Value sum_filter(const Value& value, const Arguments& arguments) {
  const auto [attribute, start] = arguments.bind("attribute", "start");
  const Value all = iterate(value);
  Value total = start.value_or(Value::integer(0));
  for (const Value& item : all.items()) {
    Budget::spend();
    total = apply_operator(Operator::kAdd, total, follow_path(item, path_of(attribute)));
  }
  return total;
}

Value map_filter(const Value& value, const Arguments& arguments) {
  const Value all = iterate_if_true(value);
  Items mapped;
  if (arguments.positional.empty()) {
    const auto [attribute, fallback] = arguments.bind("attribute", "default");
    for (const Value& item : all.items()) {
      const Value found = follow_path(item, attribute.required());
      mapped.push_back(found.is(Kind::kUndefined) && fallback.given() ? fallback.required() : found);
    }
  } else {
    const Arguments rest = arguments_after(arguments, 1);
    // Characters are strings too, so map('map', 'map', ...) could otherwise recurse as deep as it has arguments.
    if (std::ssize(rest.positional) > kMaxSyntaxDepth) reject("map has too many arguments");
    for (const Value& item : all.items()) mapped.push_back(apply_filter(arguments.positional[0].view(), item, rest));
  }
  return Value::sequence(std::move(mapped), Kind::kGenerator);
}

template <bool wanted, bool by_attribute>
Value select_filter(const Value& value, const Arguments& arguments) {
  const Items& given = arguments.positional;
  if (by_attribute && given.empty()) reject("the attribute's name is missing");
  const size_t test = by_attribute ? 1 : 0;
  const Arguments rest = arguments_after(arguments, std::min(test + 1, given.size()));
  const Value all = iterate_if_true(value);
  Items kept;
  for (const Value& item : all.items()) {
    Budget::spend();
    const Value subject = by_attribute ? follow_path(item, given[0]) : item;
    const bool passes = test < given.size() ? apply_predicate(given[test].view(), subject, rest) : subject.truthy();
    if (passes == wanted) kept.push_back(item);
  }
  return Value::sequence(std::move(kept), Kind::kGenerator);
}

}  // namespace

Builtin find_collection_filter(std::string_view name) {
  static const std::unordered_map<std::string_view, Builtin> kCollectionFilters = {
      {"count", length_filter},
      {"dictsort", dictsort_filter},
      {"first", end_filter<true>},
      {"items", items_filter},
      {"join", join_filter},
      {"last", end_filter<false>},
      {"length", length_filter},
      {"list", list_filter},
      {"map", map_filter},
      {"max", extreme_filter<true>},
      {"min", extreme_filter<false>},
      {"reject", select_filter<false, false>},
      {"rejectattr", select_filter<false, true>},
      {"reverse", reverse_filter},
      {"select", select_filter<true, false>},
      {"selectattr", select_filter<true, true>},
      {"sort", sort_filter},
      {"sum", sum_filter},
      {"unique", unique_filter},
  };
  const auto found = kCollectionFilters.find(name);
  return found == kCollectionFilters.end() ? nullptr : found->second;
}

}  // namespace coppice::jinja
