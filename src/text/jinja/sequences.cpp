#include "text/jinja/sequences.h"

#include <algorithm>
#include <set>

#include "text/jinja/string_ops.h"
#include "text/jinja/unicode.h"

namespace coppice::jinja {
namespace {

struct SliceIndices {
  int64_t first, step, count;
};

SliceIndices resolve_slice(int64_t size, const Value& start, const Value& stop, const Value& stride) {
  const int64_t step = stride.is(Kind::kNone) ? 1 : std::clamp(stride.as_int(), -size - 1, size + 1);
  if (step == 0) reject("a slice's step cannot be zero");
  const int64_t low = step > 0 ? 0 : -1;
  const int64_t high = low + size;
  const auto bound = [&](const Value& given, int64_t fallback) {
    if (given.is(Kind::kNone)) return fallback;
    return std::clamp(given.as_int() + (given.as_int() < 0 ? size : 0), low, high);
  };
  const int64_t first = bound(start, step > 0 ? low : high);
  const int64_t last = bound(stop, step > 0 ? high : low);
  return {first, step, std::max<int64_t>(0, (last - first + step + (step > 0 ? -1 : 1)) / step)};
}

}  // namespace

Value iterate(const Value& value) {
  if (value.has_items()) return value;
  Items items;
  if (value.is(Kind::kDict)) {
    for (const auto& entry : value.entries()) items.push_back(entry.first);
  } else if (value.is(Kind::kString)) {
    for (size_t offset = 0, next; offset < value.text().size(); offset = next) {
      next = offset + character_at(value.view(), offset).size;
      items.push_back(value.text().slice(offset, next));
    }
  } else if (!value.is(Kind::kUndefined)) {
    reject("cannot iterate over {}", value.describe());
  }
  return Value::sequence(std::move(items));
}

int64_t length_of(const Value& value) {
  if (value.is(Kind::kUndefined)) return 0;
  if (value.is(Kind::kString)) return count_characters(value.view());
  if (value.is(Kind::kDict)) return std::ssize(value.entries());
  if (!value.has_items() || value.is(Kind::kGenerator)) reject("{} has no length", value.describe());
  return std::ssize(value.items());
}

bool contains(const Value& container, const Value& item) {
  if (container.is(Kind::kString)) return find_first(container.view(), item.view()) != kAbsent;
  if (container.is(Kind::kDict)) return find_entry(container.entries(), item) != nullptr;
  const Value all = iterate(container);
  return std::any_of(all.items().begin(), all.items().end(), [&](const Value& other) { return equal(other, item); });
}

Value element_at(const Value& sequence, int64_t index) {
  if (index < 0) index += length_of(sequence);
  if (index < 0) return {};
  if (!sequence.is(Kind::kString)) return index < std::ssize(sequence.items()) ? sequence.items()[index] : Value();
  const size_t offset = offset_of_character(sequence.view(), index);
  if (offset == sequence.text().size()) return {};
  return sequence.text().slice(offset, offset + character_at(sequence.view(), offset).size);
}

Value slice(const Value& sequence, const Value& start, const Value& stop, const Value& step) {
  const bool is_string = sequence.is(Kind::kString);
  if (!is_string && !sequence.has_items()) reject("cannot slice {}", sequence.describe());
  const SliceIndices indices = resolve_slice(length_of(sequence), start, stop, step);
  if (is_string && indices.step == 1) {
    return sequence.text().slice(offset_of_character(sequence.view(), indices.first),
                                 offset_of_character(sequence.view(), indices.first + indices.count));
  }
  const Value all = iterate(sequence);
  Items picked;
  for (int64_t i = 0; i < indices.count; ++i) picked.push_back(all.items()[indices.first + i * indices.step]);
  if (!is_string) return Value::sequence(std::move(picked), sequence.kind());
  Text text;
  for (const Value& character : picked) text.append(character.text());
  return text;
}

Items entry_pairs(const Value& dict) {
  Items pairs;
  for (const auto& [key, value] : dict.entries()) pairs.push_back(Value::sequence({key, value}, Kind::kTuple));
  return pairs;
}

Items sorted_by(const Items& items, const Items& keys, bool reverse) {
  // A tree stays within bounds when the order is inconsistent, as with NaN. std::stable_sort need not.
  const auto before = [&](size_t a, size_t b) { return reverse ? less(keys[b], keys[a]) : less(keys[a], keys[b]); };
  std::multiset<size_t, decltype(before), Metered<size_t>> order(before);
  for (size_t i = 0; i < items.size(); ++i) order.insert(i);
  Items sorted;
  for (size_t index : order) sorted.push_back(items[index]);
  return sorted;
}

}  // namespace coppice::jinja
