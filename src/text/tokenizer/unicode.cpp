#include "text/tokenizer/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

namespace coppice {

Character character_at(std::string_view text, size_t offset) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data()) + offset;
  if (*bytes < 0x80) return {*bytes, 1};
  int32_t code_point = 0;
  const auto size = utf8proc_iterate(bytes, static_cast<utf8proc_ssize_t>(text.size() - offset), &code_point);
  return size > 0 ? Character{code_point, static_cast<size_t>(size)} : Character{-1, 1};
}

Character character_before(std::string_view text, size_t end) {
  size_t begin = end - 1;
  while (begin > 0 && (static_cast<uint8_t>(text[begin]) & 0xC0U) == 0x80U) --begin;
  return character_at(text, begin);
}

size_t count_code_points(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

size_t valid_utf8_prefix(std::string_view text) {
  size_t offset = 0;
  while (offset < text.size()) {
    const Character character = character_at(text, offset);
    if (character.code_point < 0) break;
    offset += character.size;
  }
  return offset;
}

bool begins_character(std::string_view bytes) {
  // Every lead byte accepts either the lowest or the highest continuation byte.
  for (const char filler : {'\x80', '\xBF'}) {
    std::string completed(bytes);
    completed.resize(4, filler);
    const Character character = character_at(completed, 0);
    if (character.code_point >= 0 && character.size >= bytes.size()) return true;
  }
  return false;
}

bool is_white_space(int32_t code_point) {
  const utf8proc_category_t category = utf8proc_category(code_point);
  return (code_point >= '\t' && code_point <= '\r') || code_point == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool is_word_character(int32_t code_point) {
  const utf8proc_category_t category = utf8proc_category(code_point);
  const bool is_joiner = code_point == 0x200C || code_point == 0x200D;
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) || category == UTF8PROC_CATEGORY_PC ||
         is_joiner;
}

// utf8proc_NFC orders combining marks by bubble sort, which is quadratic in a long run of them.
std::string to_nfc(std::string_view text) {
  std::vector<int32_t> points;
  for (size_t offset = 0; offset < text.size();) {
    const Character character = character_at(text, offset);
    std::array<int32_t, 4> parts{};  // No canonical decomposition is longer.
    const auto count =
        utf8proc_decompose_char(character.code_point, parts.data(), parts.size(), UTF8PROC_DECOMPOSE, nullptr);
    points.insert(points.end(), parts.begin(), parts.begin() + count);
    offset += character.size;
  }

  const auto mark_class = [](int32_t point) { return utf8proc_get_property(point)->combining_class; };
  for (auto run = points.begin(); run != points.end();) {
    const auto end = std::find_if(run + 1, points.end(), [&](int32_t point) { return mark_class(point) == 0; });
    if (end - run > 1) std::stable_sort(run, end, [&](int32_t a, int32_t b) { return mark_class(a) < mark_class(b); });
    run = end;
  }

  const auto count = static_cast<utf8proc_ssize_t>(points.size());
  points.push_back(0);  // Room for the terminator that is written after the bytes.
  const auto size =
      utf8proc_reencode(points.data(), count, static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE));
  return {reinterpret_cast<const char*>(points.data()), static_cast<size_t>(size)};
}

}  // namespace coppice
