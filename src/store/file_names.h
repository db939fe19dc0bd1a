#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

// How models' names become the names of files. docs/format.md gives the rules.
namespace coppice {

inline bool is_control_byte(unsigned char c) { return c < ' ' || c == 0x7F; }

// Whether it is a relative path that, on any system, stays below where it starts.
bool is_inner_path(std::string_view text);

bool is_valid_model_name(std::string_view name);

// The stem of the model's files in that folder. It has no folder part, whatever the name. Throws for an invalid name.
std::string file_stem_for(std::string_view name, const std::filesystem::path& folder);
// Nothing for a stem that no name gives.
std::optional<std::string> model_name_for(std::string_view stem);

}  // namespace coppice
