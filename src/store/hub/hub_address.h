#pragma once

#include <string>

namespace coppice {

// Turns the address of a repo's page or file, such as "https://huggingface.co/OWNER/REPO/blob/v2/M.gguf", into
// "OWNER/REPO@v2:M.gguf". The scheme may be left out. Any other text is returned as it is.
std::string repo_from_address(const std::string& text);

}  // namespace coppice
