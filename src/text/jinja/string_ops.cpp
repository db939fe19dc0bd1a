#include "text/jinja/string_ops.h"

#include <algorithm>

#include "text/jinja/unicode.h"

namespace coppice::jinja {
namespace {

// Paying for each attempt bounds the quadratic worst case of a plain search.
bool matches_at(std::string_view text, size_t offset, std::string_view needle) {
  Budget::spend_bytes(needle.size());
  return text.substr(offset, needle.size()) == needle;
}

Vector<Text> split_on_spaces(const Text& text, Side from, int64_t max_splits) {
  const std::string_view bytes = text.view();
  Vector<Text::Range> words;
  for (size_t end = 0, begin; (begin = skip_spaces(bytes, end)) < bytes.size(); words.emplace_back(begin, end)) {
    for (end = begin; end < bytes.size() && !is_space(character_at(bytes, end).code);) {
      Budget::spend();
      end += character_at(bytes, end).size;
    }
  }
  if (max_splits >= 0 && words.size() > static_cast<size_t>(max_splits)) {
    // What is left unsplit keeps its spaces, up to the far end of the text.
    if (from == Side::kLeft) {
      words.resize(max_splits + 1);
      words.back().second = bytes.size();
    } else {
      words.erase(words.begin(), words.end() - max_splits - 1);
      words.front().first = 0;
    }
  }
  Vector<Text> parts;
  for (const auto& [begin, end] : words) parts.push_back(text.slice(begin, end));
  return parts;
}

bool starts_word(Case target, char32_t previous) {
  if (target == Case::kTitle) return !is_upper(previous) && !is_lower(previous);
  return target == Case::kSpacedTitle &&
         (is_space(previous) || std::u32string_view(U"-({[<").find(previous) != kAbsent);
}

}  // namespace

size_t find_first(std::string_view text, std::string_view needle, size_t begin) {
  if (needle.empty()) return begin <= text.size() ? begin : kAbsent;
  while (begin + needle.size() <= text.size()) {
    const size_t candidate = text.find(needle.front(), begin);
    Budget::spend_bytes(std::min(candidate, text.size()) - begin);
    if (candidate == kAbsent || matches_at(text, candidate, needle)) return candidate;
    begin = candidate + 1;
  }
  return kAbsent;
}

size_t find_last(std::string_view text, std::string_view needle, size_t end) {
  for (; end >= needle.size(); --end) {
    if (matches_at(text, end - needle.size(), needle)) return end - needle.size();
  }
  return kAbsent;
}

Text strip(const Text& text, Side side, std::optional<std::string_view> characters) {
  const std::string_view bytes = text.view();
  const auto unwanted = [&](size_t offset, Character character) {
    Budget::spend();
    if (!characters) return is_space(character.code);
    return find_first(*characters, bytes.substr(offset, character.size)) != kAbsent;
  };
  size_t begin = 0;
  size_t end = bytes.size();
  while (side != Side::kRight && begin < end) {
    const Character character = character_at(bytes, begin);
    if (!unwanted(begin, character)) break;
    begin += character.size;
  }
  while (side != Side::kLeft && begin < end) {
    const Character character = character_before(bytes, end);
    if (!unwanted(end - character.size, character)) break;
    end -= character.size;
  }
  return text.slice(begin, std::max(begin, end));
}

Vector<Text> split(const Text& text, Side from, std::optional<std::string_view> separator, int64_t max_splits) {
  if (!separator) return split_on_spaces(text, from, max_splits);
  if (separator->empty()) reject("cannot split on an empty separator");
  Vector<Text> parts;
  size_t begin = 0;
  size_t end = text.size();
  while (std::ssize(parts) != max_splits) {
    const size_t found =
        from == Side::kLeft ? find_first(text.view(), *separator, begin) : find_last(text.view(), *separator, end);
    if (found == kAbsent) break;
    if (from == Side::kLeft) {
      parts.push_back(text.slice(begin, found));
      begin = found + separator->size();
    } else {
      parts.push_back(text.slice(found + separator->size(), end));
      end = found;
    }
  }
  parts.push_back(text.slice(begin, end));
  if (from != Side::kLeft) std::reverse(parts.begin(), parts.end());
  return parts;
}

Vector<Text> split_lines(const Text& text, bool keep_ends) {
  const std::string_view bytes = text.view();
  Budget::spend(bytes.size() / 8);
  Vector<Text> lines;
  size_t begin = 0;
  for (size_t offset = 0, next; offset < bytes.size(); offset = next) {
    const Character character = character_at(bytes, offset);
    next = offset + (bytes.substr(offset, 2) == "\r\n" ? 2 : character.size);
    if (!is_line_break(character.code)) continue;
    lines.push_back(text.slice(begin, keep_ends ? next : offset));
    begin = next;
  }
  if (begin < bytes.size()) lines.push_back(text.slice(begin, bytes.size()));
  return lines;
}

Text replace(const Text& text, std::string_view old_part, const Text& new_part, int64_t max_count) {
  Text result;
  size_t copied = 0;
  size_t from = 0;
  for (int64_t count = 0; count != max_count; ++count) {
    const size_t found = find_first(text.view(), old_part, from);
    if (found == kAbsent) break;
    result.append(text, copied, found);
    result.append(new_part);
    from = copied = found + old_part.size();
    // An empty pattern matches once between characters, and at both ends.
    if (old_part.empty()) from += from < text.size() ? character_at(text.view(), from).size : 1;
  }
  result.append(text, copied, text.size());
  return result;
}

Text change_case(const Text& text, Case target) {
  Text result;
  char32_t previous = ' ';
  for (size_t offset = 0; offset < text.size();) {
    const auto [code, size] = character_at(text.view(), offset);
    const bool upper =
        target == Case::kUpper || (target != Case::kLower && offset == 0) || starts_word(target, previous);
    if (code == kStrayByte) {
      result.append(text, offset, offset + size);
    } else {
      result.append(upper ? upper_case(code) : lower_case(code), text.origin_at(offset));
    }
    previous = code;
    offset += size;
  }
  return result;
}

Text escape_html(const Text& text) {
  constexpr std::string_view kSpecial = "&<>\"'";
  constexpr std::string_view kEntities[] = {"&amp;", "&lt;", "&gt;", "&#34;", "&#39;"};
  Text result;
  for (size_t offset = 0; offset < text.size(); ++offset) {
    const size_t special = kSpecial.find(text.view()[offset]);
    result.append(special == kAbsent ? text.view().substr(offset, 1) : kEntities[special], text.origin_at(offset));
  }
  return result;
}

Text repeat(const Text& text, int64_t count) {
  Text result;
  for (; count > 0 && !text.empty(); --count) result.append(text);
  return result;
}

}  // namespace coppice::jinja
