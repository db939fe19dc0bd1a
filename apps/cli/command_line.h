#pragma once

#include "cli/options.h"

namespace coppice::cli {

struct Invocation {
  void (*command)(const Options&) = nullptr;  // Null once --help or --version has been answered.
  Options options;
};

// Throws kInvalidArgument for a command line that makes no sense.
Invocation parse_command_line(int argc, const char* const* argv);

}  // namespace coppice::cli
