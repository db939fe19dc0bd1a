#pragma once

#include <ctime>

#include "text/jinja/syntax.h"

namespace coppice::jinja {

// Runs a parsed template under the caller's Budget. Errors name the line.
Text evaluate_template(const Block& program, Entries variables, std::time_t now, size_t max_output_bytes);

}  // namespace coppice::jinja
