#pragma once

#include "text/jinja/arguments.h"

namespace coppice::jinja {

// Python's `pattern % values`, for %s, %r, %d, %i and %%, with or without a (key).
Text interpolate_percent(const Text& pattern, const Value& values);
// Python's str.format, for {}, {0} and {name}.
Text interpolate_braces(const Text& pattern, const Arguments& arguments);

}  // namespace coppice::jinja
