#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace coppice {

std::string encode_base64(std::string_view bytes);
// Takes either alphabet, with or without padding and line breaks. Nothing if it is not Base64.
std::optional<std::string> decode_base64(std::string_view text);

}  // namespace coppice
