#include "server/app/chat_search.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "server/app/json_fields.h"
#include "text/tokenizer/unicode.h"

namespace coppice::server {
namespace {

constexpr int kCharactersBeforeMatch = 20;
constexpr int kCharactersAfterMatch = 60;

// Each character is written as its number, so that none has a meaning.
std::string caseless_pattern(std::string_view phrase) {
  if (phrase.empty() || phrase.size() > ChatSearch::kMaxPhraseBytes || valid_utf8_prefix(phrase) < phrase.size())
    fail(ErrorKind::kInvalidArgument, "a search is for 1 to {} bytes of UTF-8", ChatSearch::kMaxPhraseBytes);
  std::string pattern = "(?i)";
  for (size_t at = 0; at < phrase.size(); at += character_at(phrase, at).size)
    pattern += fmt::format("\\x{{{:x}}}", character_at(phrase, at).code_point);
  return pattern;
}

}  // namespace

ChatSearch::ChatSearch(std::string_view phrase) : pattern_(caseless_pattern(phrase), true, "the search") {}

Json ChatSearch::find_in_text(std::string_view text) const {
  Json excerpt;
  pattern_.find_all(text, [&](size_t begin, size_t end) {
    if (!excerpt.is_null()) return;
    size_t first = begin;
    size_t last = end;
    for (int count = 0; count < kCharactersBeforeMatch && first > 0; ++count)
      first -= character_before(text, first).size;
    for (int count = 0; count < kCharactersAfterMatch && last < text.size(); ++count)
      last += character_at(text, last).size;
    excerpt = Json::array({fmt::format("{}{}", first > 0 ? "…" : "", text.substr(first, begin - first)),
                           text.substr(begin, end - begin),
                           fmt::format("{}{}", text.substr(end, last - end), last < text.size() ? "…" : "")});
  });
  return excerpt;
}

Json ChatSearch::find_in_file(const std::filesystem::path& path) const {
  Json excerpt;
  visit_json_file(path, [&](int depth, const std::string& key, const Json& value) {
    const bool is_searched = (depth == 1 && key == "title") || (depth == 3 && key == "content");
    if (is_searched && value.is_string()) excerpt = find_in_text(value.get_ref<const std::string&>());
    return excerpt.is_null();
  });
  return excerpt;
}

}  // namespace coppice::server
