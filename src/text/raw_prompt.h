#pragma once

#include "base/json.h"
#include "text/tokenizer.h"

// A raw prompt is a text, or a list whose parts are token ids, texts, and what literal_part gives. In a text, markers
// such as <|im_end|> become control tokens. If the prompt opens with a text, it gets the tokenizer's start token.
namespace coppice {

// Text in which markers stay text.
Json literal_part(std::string_view text);
// Of a part that is no token id.
const std::string& text_of_part(const Json& part);

std::vector<TokenId> encode_raw_prompt(const Tokenizer& tokenizer, const Json& prompt);

// The text without a start token at its front, if encode_raw_prompt would add another.
std::string without_start_token(const Tokenizer& tokenizer, std::string text);

}  // namespace coppice
