#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "store/store.h"

namespace coppice {

// The end of an error message, such as "; did you mean qwen3.5:9b?", or nothing if no name is near `text`.
// Case and punctuation are ignored, and a few slips of the keys are forgiven.
std::string suggest_installed(std::string_view text, const std::vector<InstalledModel>& models);
// It also considers the catalogue's names and repos.
std::string suggest_any_model(std::string_view text, const std::vector<InstalledModel>& models);
// The same among a few short words, such as commands, where even the shortest may have a slip.
std::string suggest_word(std::string_view text, const std::vector<std::string>& words);

}  // namespace coppice
