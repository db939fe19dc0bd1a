#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace coppice::server {

constexpr size_t kMaxMarkdownBytes = 256 << 10;

// The most memory that rendering it takes. Throws kInvalidArgument if it is too long, or would take too much time or
// memory.
uint64_t markdown_cost(std::string_view text);

// GitHub's Markdown, safe to put in a page: HTML in it is shown as text, an image becomes a link, and a link cannot
// run a script. markdown_cost must have accepted the text. Throws kInvalidArgument if it nests too deeply.
std::string markdown_to_html(std::string_view text);

}  // namespace coppice::server
