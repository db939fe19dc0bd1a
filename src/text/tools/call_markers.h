#pragma once

#include <string>
#include <vector>

namespace coppice {

// What sets a tool call off from the rest of an answer. With no closer, a call lasts to the end.
struct CallMarkers {
  std::vector<std::string> openers{};
  std::string closer{};
};

}  // namespace coppice
