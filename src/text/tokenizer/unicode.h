#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace coppice {

struct Character {
  int32_t code_point;  // Negative, with a size of 1, where the bytes are not UTF-8.
  size_t size;
};

Character character_at(std::string_view text, size_t offset);
// `text` must be UTF-8 and `end` above zero.
Character character_before(std::string_view text, size_t end);

// Counts the bytes that start a character, so the pieces of a text add up even where one cuts a character.
size_t count_code_points(std::string_view text);

// The length of the longest prefix that is UTF-8.
size_t valid_utf8_prefix(std::string_view text);
// Whether these bytes are one character, or could become one with more.
bool begins_character(std::string_view bytes);

bool is_white_space(int32_t code_point);
bool is_word_character(int32_t code_point);

std::string to_nfc(std::string_view text);

}  // namespace coppice
