#include "text/jinja/globals.h"

#include "base/platform.h"
#include "text/jinja/print.h"
#include "text/jinja/sequences.h"

namespace coppice::jinja {
namespace {

Value make_range(const Arguments& arguments) {
  const auto [first, second, stride] = arguments.bind("start", "stop", "step");
  const int64_t start = second.given() ? first.required().as_int() : 0;
  const int64_t stop = second.int_or(first.required().as_int());
  const int64_t step = stride.int_or(1);
  if (step == 0) reject("a range's step cannot be zero");
  Items numbers;
  for (__int128 number = start; step > 0 ? number < stop : number > stop; number += step) {
    if (std::ssize(numbers) == kMaxRange) fail(ErrorKind::kOutOfMemory, "a range has more than {} items", kMaxRange);
    numbers.push_back(Value::integer(static_cast<int64_t>(number)));
  }
  return Value::sequence(std::move(numbers), Kind::kView);
}

// What Python's dict() makes of these arguments.
Entries collect_entries(const Arguments& arguments) {
  if (arguments.positional.size() > 1) reject("expected at most one argument without a name");
  Entries entries;
  for (const Value& source : arguments.positional) {
    if (source.is(Kind::kDict)) {
      entries = source.entries();
      continue;
    }
    for (const Value& pair : source.items()) {
      if (pair.items().size() != 2) reject("expected pairs of key and value");
      set_entry(entries, pair.items()[0], pair.items()[1]);
    }
  }
  for (const auto& [key, value] : arguments.named) set_entry(entries, key, value);
  return entries;
}

Text format_time(std::time_t time, const Text& pattern) {
  const std::tm local = platform::local_time(time);
  char buffer[1024];
  Budget::spend(sizeof buffer / 8);
  // strftime returns 0 both for an empty result and for one too long. The extra space tells them apart.
  const size_t size = std::strftime(buffer, sizeof buffer, (" " + std::string(pattern.view())).c_str(), &local);
  if (size == 0 || pattern.size() > sizeof buffer) reject("the date format is too long");
  return Text({buffer + 1, size - 1}, pattern.data_ranges().empty() ? Origin::kTemplate : Origin::kData);
}

}  // namespace

bool Globals::has(std::string_view name) {
  return name == "namespace" || name == "range" || name == "dict" || name == "strftime_now" ||
         name == "raise_exception";
}

Value Globals::call(std::string_view name, const Arguments& arguments) {
  if (name == "namespace") return Value::name_space(namespaces_.emplace_back(collect_entries(arguments)));
  if (name == "range") return make_range(arguments);
  if (name == "dict") return Value::dict(collect_entries(arguments));
  if (name == "strftime_now") return format_time(now_, arguments.bind("format")[0].required().text());
  reject("{:.1000}", to_text(arguments.bind("message")[0].required()).view());
}

}  // namespace coppice::jinja
