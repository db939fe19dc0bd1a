#include "server/protocols/tokens.h"

#include <algorithm>

#include "server/wire.h"
#include "text/tokenizer/unicode.h"

namespace coppice::server {
namespace {

// Puts around the tokens what the tokenizer puts around any text.
void add_special_tokens(const Tokenizer& tokenizer, std::vector<TokenId>& tokens) {
  const std::vector<TokenId> bare = tokenizer.encode("a", false);
  const std::vector<TokenId> framed = tokenizer.encode("a", true);
  const auto text = std::search(framed.begin(), framed.end(), bare.begin(), bare.end());
  tokens.insert(tokens.begin(), framed.begin(), text);
  tokens.insert(tokens.end(), text + std::ssize(bare), framed.end());
}

// A piece that is not UTF-8 is given as its bytes.
std::string token_with_piece(TokenId id, std::string_view piece) {
  const bool is_text = valid_utf8_prefix(piece) == piece.size();
  return json_text(
      {{"id", id}, {"piece", is_text ? Json(piece) : Json(std::vector<uint8_t>(piece.begin(), piece.end()))}});
}

}  // namespace

Json answer_tokenize(const JsonField& body, const Tokenizer& tokenizer) {
  const bool parses_special = body["parse_special"].boolean_or(true);
  const bool with_pieces = body["with_pieces"].boolean_or(false);
  std::vector<TokenId> tokens;
  const auto add_text = [&](const std::string& text) {
    const std::vector<TokenId> more =
        parses_special ? tokenizer.encode(text, false) : tokenizer.encode(PromptText{text, {{0, text.size()}}});
    tokens.insert(tokens.end(), more.begin(), more.end());
  };
  const JsonField content = body["content"];
  if (content.json().is_array()) {
    for (const Json& part : content.json()) {
      if (part.is_string()) {
        add_text(part.get_ref<const std::string&>());
      } else {
        tokens.push_back(static_cast<TokenId>(JsonField(part, "content").integer(0, tokenizer.size() - 1)));
      }
    }
  } else {
    add_text(content.string());
  }
  if (body["add_special"].boolean_or(false)) add_special_tokens(tokenizer, tokens);
  std::string list = "[";
  for (const TokenId id : tokens) {
    if (list.size() > 1) list += ',';
    list += with_pieces ? token_with_piece(id, tokenizer.piece(id)) : std::to_string(id);
  }
  return {{"tokens", raw_json(list += ']')}};
}

}  // namespace coppice::server
