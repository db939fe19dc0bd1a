#pragma once

#include <string>
#include <string_view>

// Characters as Python sees them. A byte that is not part of valid UTF-8 is one character, kStrayByte.
namespace coppice::jinja {

constexpr char32_t kStrayByte = 0xFFFFFFFF;

struct Character {
  char32_t code;
  size_t size;
};

Character character_at(std::string_view text, size_t offset);
Character character_before(std::string_view text, size_t offset);
size_t count_characters(std::string_view text);
// The offset of the character with this index, or the text's size if it has too few.
size_t offset_of_character(std::string_view text, size_t index);
std::string encode_utf8(char32_t code);

bool is_space(char32_t code);
bool is_line_break(char32_t code);
bool is_printable(char32_t code);
bool is_letter(char32_t code);
bool is_digit(char32_t code);
bool is_upper(char32_t code);
bool is_lower(char32_t code);
std::string upper_case(char32_t code);
std::string lower_case(char32_t code);

// The offset of the first character from `offset` on that is not a space.
size_t skip_spaces(std::string_view text, size_t offset);
std::string_view without_trailing_spaces(std::string_view text);

}  // namespace coppice::jinja
