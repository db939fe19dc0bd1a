#pragma once

#include <string>
#include <string_view>

namespace coppice {

// A chat template for a version of Mistral's format: "v7", "v11" or "v13". Empty for any other.
std::string mistral_template(std::string_view version, bool thinks);

}  // namespace coppice
