#pragma once

#include "text/jinja/syntax.h"

namespace coppice::jinja {

// Throws kCorrupt, naming the line, for bad syntax or a template past the limits; kUnsupported for a tag we lack.
Block parse_template(std::string_view source);

}  // namespace coppice::jinja
