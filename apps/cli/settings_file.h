#pragma once

#include "cli/options.h"

// settings.toml, beside the models, holds a user's defaults. Its keys are the names of flags.
namespace coppice::cli {

// Empty if there is no such file. Any fault in it throws, naming its line, whichever command or model it is for.
std::vector<Setting> read_settings_file();

}  // namespace coppice::cli
