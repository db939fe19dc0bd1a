#pragma once

#include "text/jinja/arguments.h"

namespace coppice::jinja {

// `value | name(arguments)`. An unknown name is kUnsupported.
Value apply_filter(std::string_view name, const Value& value, const Arguments& arguments);

// The filters that work on lists and dicts; null for any other name.
Builtin find_collection_filter(std::string_view name);

}  // namespace coppice::jinja
