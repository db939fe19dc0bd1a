#pragma once

#include <string>
#include <string_view>

namespace coppice::server {

constexpr size_t kMaxMarkdownBytes = 256 << 10;

// GitHub's Markdown, safe to put in a page: HTML in it is shown as text, an image becomes a link, and a link cannot
// run a script. Throws kInvalidArgument past the limit.
std::string markdown_to_html(std::string_view text);

}  // namespace coppice::server
