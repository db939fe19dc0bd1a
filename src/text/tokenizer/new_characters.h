#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace coppice {

// The `tokenizers` library splits text by Unicode 16's categories, and the oldest PCRE2 that we build with knows
// Unicode 14. This gives a copy of the UTF-8 `text` to match patterns against, in which each newer character is
// replaced by an old one of the same category and size. It gives nothing if there is no such character.
std::optional<std::string> with_new_characters_replaced(std::string_view text);

}  // namespace coppice
