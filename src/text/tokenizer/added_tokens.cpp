#include "text/tokenizer/added_tokens.h"

#include <algorithm>

#include "text/tokenizer/unicode.h"

namespace coppice {
namespace {

bool touches_word(std::string_view text, size_t begin, size_t end) {
  return (begin > 0 && is_word_character(character_before(text, begin).code_point)) ||
         (end < text.size() && is_word_character(character_at(text, end).code_point));
}

size_t start_of_white_space(std::string_view text, size_t end, size_t limit) {
  while (end > limit && is_white_space(character_before(text, end).code_point)) end -= character_before(text, end).size;
  return end;
}

size_t end_of_white_space(std::string_view text, size_t at) {
  while (at < text.size() && is_white_space(character_at(text, at).code_point)) at += character_at(text, at).size;
  return at;
}

}  // namespace

bool is_marker_token(std::string_view content) {
  constexpr int32_t kSentencePieceSpace = 0x2581;
  for (size_t at = 0; at < content.size();) {
    const Character character = character_at(content, at);
    if (character.code_point != kSentencePieceSpace && !is_white_space(character.code_point)) return true;
    at += character.size;
  }
  return false;
}

AddedTokenFinder::AddedTokenFinder(const TokenizerTables& tables, bool normalized) {
  for (const AddedToken& token : tables.added) {
    if (((token.flags & AddedToken::kNormalized) != 0) != normalized) continue;
    std::string content = token.content;
    if (normalized) content = normalize_text(tables.normalizer, {content, std::vector<bool>(content.size())}).text;
    if (!content.empty()) entries_.push_back({content, token.id, token.flags, is_marker_token(token.content)});
  }
  std::stable_sort(entries_.begin(), entries_.end(),
                   [](const Entry& a, const Entry& b) { return a.content < b.content; });
}

const AddedTokenFinder::Entry* AddedTokenFinder::longest_at(const MarkedText& marked, size_t begin) const {
  const Entry* longest = nullptr;
  auto first = entries_.begin();
  auto last = entries_.end();
  bool literal = false;
  // [first, last) holds the entries that begin with the `depth` bytes read so far.
  for (size_t depth = 0; first != last && begin + depth < marked.text.size(); ++depth) {
    const int byte = static_cast<uint8_t>(marked.text[begin + depth]);
    const auto next_byte = [&](const Entry& entry) {
      return depth < entry.content.size() ? static_cast<uint8_t>(entry.content[depth]) : -1;
    };
    first = std::partition_point(first, last, [&](const Entry& entry) { return next_byte(entry) < byte; });
    last = std::partition_point(first, last, [&](const Entry& entry) { return next_byte(entry) == byte; });
    literal = literal || marked.literal[begin + depth];
    if (first != last && first->content.size() == depth + 1 && !(literal && first->is_marker)) longest = &*first;
  }
  return longest;
}

std::vector<AddedTokenFinder::Segment> AddedTokenFinder::split(const MarkedText& marked) const {
  const std::string_view text = marked.text;
  std::vector<Segment> segments;
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    const Entry* entry = longest_at(marked, at);
    if (entry == nullptr) {
      ++at;
      continue;
    }
    size_t begin = at;
    at += entry->content.size();
    if ((entry->flags & AddedToken::kSingleWord) != 0 && touches_word(text, begin, at)) continue;
    if ((entry->flags & AddedToken::kStripLeft) != 0) begin = start_of_white_space(text, begin, done);
    if (done < begin) segments.push_back({done, begin, kNoToken});
    done = (entry->flags & AddedToken::kStripRight) != 0 ? end_of_white_space(text, std::max(at, done)) : at;
    segments.push_back({begin, done, entry->id});
  }
  if (done < text.size()) segments.push_back({done, text.size(), kNoToken});
  return segments;
}

}  // namespace coppice
