#pragma once

#include <string_view>
#include <vector>

#include "text/tokenizer/tables.h"

namespace coppice {

// Appends a word's tokens: each time the longest that fits. If at some point none does, the whole word is unknown.
void encode_word_pieces(const TokenizerTables& tables, std::string_view word, std::vector<TokenId>& ids);

}  // namespace coppice
