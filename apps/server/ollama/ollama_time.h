#pragma once

#include <fmt/chrono.h>

#include <ctime>
#include <string>

namespace coppice::server {

// As RFC 3339 writes it, in UTC.
inline std::string ollama_time(std::time_t time = std::time(nullptr)) {
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}Z", fmt::gmtime(time));
}

}  // namespace coppice::server
