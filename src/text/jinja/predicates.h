#pragma once

#include "text/jinja/arguments.h"

namespace coppice::jinja {

// `value is name(arguments)`: what Jinja calls a test. An unknown name is kUnsupported.
bool apply_predicate(std::string_view name, const Value& value, const Arguments& arguments);

}  // namespace coppice::jinja
