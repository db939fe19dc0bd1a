#pragma once

#include <string>
#include <vector>

namespace coppice::cli {

// Rewrites llama-server's flags, among the arguments of `serve`, as our own. One that has no meaning here is
// dropped with a line on stderr. Throws kInvalidArgument for one without which the server would do the wrong thing.
std::vector<std::string> translate_llama_flags(const std::vector<std::string>& arguments);

}  // namespace coppice::cli
