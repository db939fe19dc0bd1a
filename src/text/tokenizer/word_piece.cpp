#include "text/tokenizer/word_piece.h"

#include "text/tokenizer/unicode.h"

namespace coppice {

void encode_word_pieces(const TokenizerTables& tables, std::string_view word, std::vector<TokenId>& ids) {
  const size_t before = ids.size();
  const bool is_too_long = count_code_points(word) > tables.word_piece.longest_word;
  std::string name;
  while (!word.empty()) {
    const size_t lead = name.size();
    if (!is_too_long) name += word;
    TokenId id = kNoToken;
    while (name.size() > lead && (id = tables.bpe.whole_word_id(name)) == kNoToken)
      name.resize(name.size() - character_before(name, name.size()).size);
    if (id == kNoToken) {
      ids.resize(before);
      ids.push_back(tables.bpe.unknown);
      return;
    }
    ids.push_back(id);
    word.remove_prefix(name.size() - lead);
    name = tables.word_piece.continuation;
  }
}

}  // namespace coppice
