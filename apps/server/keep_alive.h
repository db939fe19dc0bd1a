#pragma once

#include <limits>
#include <string_view>

namespace coppice::server {

constexpr double kForever = std::numeric_limits<double>::infinity();

// The seconds of a duration as Ollama writes it: "90", "10m", "1h30m" or "500ms". A negative one is kForever. Throws
// kInvalidArgument, naming `origin`.
double parse_keep_alive(std::string_view text, std::string_view origin);

}  // namespace coppice::server
