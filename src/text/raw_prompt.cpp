#include "text/raw_prompt.h"

#include <nlohmann/json.hpp>

namespace coppice {

Json literal_part(std::string_view text) { return {{"literal", text}}; }

const std::string& text_of_part(const Json& part) {
  return (part.is_string() ? part : part["literal"]).get_ref<const std::string&>();
}

std::vector<TokenId> encode_raw_prompt(const Tokenizer& tokenizer, const Json& prompt) {
  if (prompt.is_string()) return tokenizer.encode(prompt.get_ref<const std::string&>(), true);
  std::vector<TokenId> tokens;
  for (const Json& part : prompt) {
    if (part.is_number()) {
      tokens.push_back(part.get<TokenId>());
      continue;
    }
    const std::string& text = text_of_part(part);
    const std::vector<TokenId> more = part.is_string() ? tokenizer.encode(text, &part == &prompt.front())
                                                       : tokenizer.encode(PromptText{text, {{0, text.size()}}});
    tokens.insert(tokens.end(), more.begin(), more.end());
  }
  return tokens;
}

std::string without_start_token(const Tokenizer& tokenizer, std::string text) {
  const std::vector<TokenId> added = tokenizer.encode("", true);
  const std::string_view start = added.empty() ? "" : tokenizer.piece(added.front());
  if (text.starts_with(start)) text.erase(0, start.size());
  return text;
}

}  // namespace coppice
