#pragma once

#include "text/jinja/value.h"

// Python's protocols for strings, lists and dicts.
namespace coppice::jinja {

// A value whose items() are what a for loop would visit. An undefined value has none.
Value iterate(const Value& value);
int64_t length_of(const Value& value);
bool contains(const Value& container, const Value& item);
// Undefined if the index is out of range. A negative one counts from the end.
Value element_at(const Value& sequence, int64_t index);
// A bound that is none takes its default.
Value slice(const Value& sequence, const Value& start, const Value& stop, const Value& step);
// A (key, value) tuple for each entry.
Items entry_pairs(const Value& dict);
// A stable sort in which keys[i] stands for items[i].
Items sorted_by(const Items& items, const Items& keys, bool reverse);

}  // namespace coppice::jinja
