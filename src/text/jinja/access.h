#pragma once

#include "text/jinja/value.h"

// Both give an undefined value for what is missing, and reject an object that is itself undefined.
namespace coppice::jinja {

// object.name: an attribute or method if there is one, else the item.
Value get_attribute(const Value& object, const Value& name);
// object[key]: the item if there is one, else an attribute or method.
Value get_item(const Value& object, const Value& key);

}  // namespace coppice::jinja
