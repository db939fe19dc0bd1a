#include "text/jinja/unicode.h"

#include <utf8proc.h>

#include <algorithm>

#include "text/jinja/budget.h"

namespace coppice::jinja {
namespace {

utf8proc_category_t category_of(char32_t code) { return utf8proc_category(static_cast<utf8proc_int32_t>(code)); }

// Decoding a few bytes takes about as long as one step of evaluation.
void pay_for_decoding(size_t bytes) { Budget::spend(bytes / 8); }

}  // namespace

Character character_at(std::string_view text, size_t offset) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data()) + offset;
  if (*bytes < 0x80) return {*bytes, 1};
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t size = utf8proc_iterate(bytes, std::min<size_t>(text.size() - offset, 4), &code);
  if (size <= 0) return {kStrayByte, 1};
  return {static_cast<char32_t>(code), static_cast<size_t>(size)};
}

Character character_before(std::string_view text, size_t offset) {
  for (size_t size = 1; size <= std::min<size_t>(offset, 4); ++size) {
    const Character character = character_at(text, offset - size);
    if (character.code != kStrayByte && character.size == size) return character;
  }
  return {kStrayByte, 1};
}

size_t count_characters(std::string_view text) {
  pay_for_decoding(text.size());
  size_t count = 0;
  for (size_t offset = 0; offset < text.size(); offset += character_at(text, offset).size) ++count;
  return count;
}

size_t offset_of_character(std::string_view text, size_t index) {
  size_t offset = 0;
  for (; offset < text.size() && index > 0; --index) offset += character_at(text, offset).size;
  pay_for_decoding(offset);
  return offset;
}

std::string encode_utf8(char32_t code) {
  utf8proc_uint8_t bytes[4];
  const utf8proc_ssize_t size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes);
  return std::string(bytes, bytes + size);
}

bool is_space(char32_t code) {
  if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ');
  return is_line_break(code) || category_of(code) == UTF8PROC_CATEGORY_ZS;
}

bool is_line_break(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 || code == 0x2028 ||
         code == 0x2029;
}

bool is_printable(char32_t code) {
  const utf8proc_category_t category = category_of(code);
  return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

bool is_letter(char32_t code) {
  const utf8proc_category_t category = category_of(code);
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO;
}

bool is_digit(char32_t code) { return category_of(code) == UTF8PROC_CATEGORY_ND; }
bool is_upper(char32_t code) { return category_of(code) == UTF8PROC_CATEGORY_LU; }
bool is_lower(char32_t code) { return category_of(code) == UTF8PROC_CATEGORY_LL; }

std::string upper_case(char32_t code) {
  if (code == U'ß') return "SS";
  return encode_utf8(utf8proc_toupper(static_cast<utf8proc_int32_t>(code)));
}

std::string lower_case(char32_t code) {
  if (code == U'İ') return "i\u0307";
  return encode_utf8(utf8proc_tolower(static_cast<utf8proc_int32_t>(code)));
}

size_t skip_spaces(std::string_view text, size_t offset) {
  const size_t start = offset;
  while (offset < text.size()) {
    const Character character = character_at(text, offset);
    if (!is_space(character.code)) break;
    offset += character.size;
  }
  pay_for_decoding(offset - start);
  return offset;
}

std::string_view without_trailing_spaces(std::string_view text) {
  size_t end = text.size();
  while (end > 0) {
    const Character character = character_before(text, end);
    if (!is_space(character.code)) break;
    end -= character.size;
  }
  pay_for_decoding(text.size() - end);
  return text.substr(0, end);
}

}  // namespace coppice::jinja
