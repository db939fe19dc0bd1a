#pragma once

#include "text/jinja/arguments.h"

namespace coppice::jinja {

// The Python method of this name on a string, list, dict or loop; null if there is none. Methods that would change
// their object do not exist, as in the sandbox that transformers renders in.
Builtin find_method(const Value& self, std::string_view name);

}  // namespace coppice::jinja
