#include "text/jinja/methods.h"

#include <algorithm>
#include <unordered_map>

#include "text/jinja/interpolate.h"
#include "text/jinja/sequences.h"
#include "text/jinja/string_ops.h"
#include "text/jinja/unicode.h"

namespace coppice::jinja {
namespace {

using MethodTable = std::unordered_map<std::string_view, Builtin>;

template <Side side>
Value strip_method(const Value& self, const Arguments& arguments) {
  const auto [characters] = arguments.bind("chars");
  return strip(self.text(), side, characters.optional_view());
}

template <Side from>
Value split_method(const Value& self, const Arguments& arguments) {
  const auto [separator, max_splits] = arguments.bind("sep", "maxsplit");
  return Value::strings(split(self.text(), from, separator.optional_view(), max_splits.int_or(-1)));
}

Value splitlines_method(const Value& self, const Arguments& arguments) {
  const auto [keep_ends] = arguments.bind("keepends");
  return Value::strings(split_lines(self.text(), keep_ends.flag()));
}

template <Side from>
Value partition_method(const Value& self, const Arguments& arguments) {
  const auto [separator] = arguments.bind("sep");
  const Text& text = self.text();
  const Vector<Text> parts = split(text, from, separator.required().view(), 1);
  if (parts.size() == 2) {
    return Value::sequence({parts[0], text.slice(parts[0].size(), text.size() - parts[1].size()), parts[1]},
                           Kind::kTuple);
  }
  return Value::sequence(from == Side::kLeft ? Items{self, Text(), Text()} : Items{Text(), Text(), self}, Kind::kTuple);
}

template <Case target>
Value case_method(const Value& self, const Arguments& arguments) {
  arguments.bind();
  return change_case(self.text(), target);
}

// The part of a string that optional `start` and `end` arguments pick.
Value window_of(const Value& self, const Argument& start, const Argument& end) {
  if (!start.given() && !end.given()) return self;
  return slice(self, start.value_or(Value::none()), end.value_or(Value::none()), Value::none());
}

bool has_affix(std::string_view text, Side side, std::string_view affix) {
  Budget::spend_bytes(affix.size());
  return side == Side::kLeft ? text.starts_with(affix) : text.ends_with(affix);
}

template <Side side>
Value affix_method(const Value& self, const Arguments& arguments) {
  const auto [affix, start, end] = arguments.bind("affix", "start", "end");
  const Value window = window_of(self, start, end);
  const auto matches = [&](const Value& one) { return has_affix(window.view(), side, one.view()); };
  const Value& wanted = affix.required();
  if (!wanted.is(Kind::kTuple)) return Value::boolean(matches(wanted));
  return Value::boolean(std::any_of(wanted.items().begin(), wanted.items().end(), matches));
}

template <Side side>
Value remove_affix_method(const Value& self, const Arguments& arguments) {
  const std::string_view affix = arguments.bind("affix")[0].required().view();
  const Text& text = self.text();
  if (!has_affix(text.view(), side, affix)) return self;
  return side == Side::kLeft ? text.slice(affix.size(), text.size()) : text.slice(0, text.size() - affix.size());
}

template <Side from, bool must_exist>
Value locate_method(const Value& self, const Arguments& arguments) {
  const auto [needle, start, end] = arguments.bind("sub", "start", "end");
  const Value window = window_of(self, start, end);
  const std::string_view text = window.view();
  const std::string_view wanted = needle.required().view();
  const size_t found = from == Side::kLeft ? find_first(text, wanted) : find_last(text, wanted, text.size());
  if (found == kAbsent && must_exist) reject("substring not found");
  if (found == kAbsent) return Value::integer(-1);
  const int64_t skipped = start.given() ? length_of(window_of(self, {}, start)) : 0;
  return Value::integer(skipped + static_cast<int64_t>(count_characters(text.substr(0, found))));
}

Value count_substrings_method(const Value& self, const Arguments& arguments) {
  const auto [needle, start, end] = arguments.bind("sub", "start", "end");
  const Value window = window_of(self, start, end);
  if (needle.required().view().empty()) return Value::integer(length_of(window) + 1);
  return Value::integer(std::ssize(split(window.text(), Side::kLeft, needle.required().view(), -1)) - 1);
}

Value replace_method(const Value& self, const Arguments& arguments) {
  const auto [old_part, new_part, count] = arguments.bind("old", "new", "count");
  return replace(self.text(), old_part.required().view(), new_part.required().text(), count.int_or(-1));
}

Value join_method(const Value& self, const Arguments& arguments) {
  const Value parts = iterate(arguments.bind("iterable")[0].required());
  Text text;
  for (const Value& part : parts.items()) {
    if (&part != parts.items().data()) text.append(self.text());
    text.append(part.text());
  }
  return text;
}

Value format_method(const Value& self, const Arguments& arguments) {
  return interpolate_braces(self.text(), arguments);
}

bool any_character(const Value& self, bool (*test)(char32_t), bool wanted) {
  for (size_t offset = 0; offset < self.text().size();) {
    Budget::spend();
    const Character character = character_at(self.view(), offset);
    if (test(character.code) == wanted) return true;
    offset += character.size;
  }
  return false;
}

template <bool (*test)(char32_t)>
Value all_characters_method(const Value& self, const Arguments& arguments) {
  arguments.bind();
  return Value::boolean(self.truthy() && !any_character(self, test, false));
}

template <bool (*wanted)(char32_t), bool (*unwanted)(char32_t)>
Value has_case_method(const Value& self, const Arguments& arguments) {
  arguments.bind();
  return Value::boolean(any_character(self, wanted, true) && !any_character(self, unwanted, true));
}

bool is_letter_or_digit(char32_t code) { return is_letter(code) || is_digit(code); }

Value get_method(const Value& self, const Arguments& arguments) {
  const auto [key, fallback] = arguments.bind("key", "default");
  const Value* found = find_entry(self.entries(), key.required());
  return found ? *found : fallback.value_or(Value::none());
}

Value items_method(const Value& self, const Arguments& arguments) {
  arguments.bind();
  return Value::sequence(entry_pairs(self), Kind::kView);
}

template <size_t member>
Value entry_member_method(const Value& self, const Arguments& arguments) {
  arguments.bind();
  Items items;
  for (const auto& entry : self.entries()) items.push_back(std::get<member>(entry));
  return Value::sequence(std::move(items), Kind::kView);
}

Value copy_method(const Value& self, const Arguments& arguments) {
  arguments.bind();
  return self;
}

Value index_method(const Value& self, const Arguments& arguments) {
  const auto [item] = arguments.bind("value");
  for (size_t i = 0; i < self.items().size(); ++i) {
    if (equal(self.items()[i], item.required())) return Value::integer(static_cast<int64_t>(i));
  }
  reject("the value is not in the list");
}

Value count_items_method(const Value& self, const Arguments& arguments) {
  const Value& wanted = arguments.bind("value")[0].required();
  return Value::integer(
      std::count_if(self.items().begin(), self.items().end(), [&](const Value& item) { return equal(item, wanted); }));
}

Value cycle_method(const Value& self, const Arguments& arguments) {
  if (arguments.positional.empty()) reject("loop.cycle needs something to cycle through");
  return arguments.positional[self.as_loop().index % arguments.positional.size()];
}

const MethodTable* methods_of(Kind kind) {
  static const MethodTable kStringMethods = {
      {"capitalize", case_method<Case::kCapitalized>},
      {"count", count_substrings_method},
      {"endswith", affix_method<Side::kRight>},
      {"find", locate_method<Side::kLeft, false>},
      {"format", format_method},
      {"index", locate_method<Side::kLeft, true>},
      {"isalnum", all_characters_method<is_letter_or_digit>},
      {"isalpha", all_characters_method<is_letter>},
      {"isdigit", all_characters_method<is_digit>},
      {"islower", has_case_method<is_lower, is_upper>},
      {"isspace", all_characters_method<is_space>},
      {"isupper", has_case_method<is_upper, is_lower>},
      {"join", join_method},
      {"lower", case_method<Case::kLower>},
      {"lstrip", strip_method<Side::kLeft>},
      {"partition", partition_method<Side::kLeft>},
      {"removeprefix", remove_affix_method<Side::kLeft>},
      {"removesuffix", remove_affix_method<Side::kRight>},
      {"replace", replace_method},
      {"rfind", locate_method<Side::kRight, false>},
      {"rindex", locate_method<Side::kRight, true>},
      {"rpartition", partition_method<Side::kRight>},
      {"rsplit", split_method<Side::kRight>},
      {"rstrip", strip_method<Side::kRight>},
      {"split", split_method<Side::kLeft>},
      {"splitlines", splitlines_method},
      {"startswith", affix_method<Side::kLeft>},
      {"strip", strip_method<Side::kBoth>},
      {"title", case_method<Case::kTitle>},
      {"upper", case_method<Case::kUpper>},
  };
  static const MethodTable kDictMethods = {
      {"copy", copy_method},
      {"get", get_method},
      {"items", items_method},
      {"keys", entry_member_method<0>},
      {"values", entry_member_method<1>},
  };
  static const MethodTable kListMethods = {
      {"copy", copy_method}, {"count", count_items_method}, {"index", index_method}};
  static const MethodTable kLoopMethods = {{"cycle", cycle_method}};

  if (kind == Kind::kString) return &kStringMethods;
  if (kind == Kind::kDict) return &kDictMethods;
  if (kind == Kind::kList || kind == Kind::kTuple) return &kListMethods;
  return kind == Kind::kLoop ? &kLoopMethods : nullptr;
}

}  // namespace

Builtin find_method(const Value& self, std::string_view name) {
  Budget::spend(name.size() / 32);
  const MethodTable* methods = methods_of(self.kind());
  if (!methods) return nullptr;
  const auto found = methods->find(name);
  return found == methods->end() ? nullptr : found->second;
}

}  // namespace coppice::jinja
