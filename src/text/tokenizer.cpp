#include "text/tokenizer.h"

#include <algorithm>

#include "base/error.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/unicode.h"
#include "text/tokenizer/word_piece.h"

namespace coppice {
namespace {

// Keeps a word's symbols countable in 32 bits.
constexpr size_t kMaxEncodedBytes = size_t{1} << 28;

MarkedText checked_marked_text(std::string_view text) {
  if (text.size() > kMaxEncodedBytes) {
    fail(ErrorKind::kInvalidArgument, "the text has {} bytes, and the limit is {}", text.size(), kMaxEncodedBytes);
  }
  if (const size_t valid = valid_utf8_prefix(text); valid < text.size()) {
    fail(ErrorKind::kInvalidArgument, "the text is not UTF-8: it has the byte 0x{:02X} at offset {}",
         static_cast<uint8_t>(text[valid]), valid);
  }
  return {std::string(text), std::vector<bool>(text.size())};
}

}  // namespace

struct Tokenizer::Parts {
  Parts(TokenizerTables valid_tables, std::string_view origin)
      : tables(std::move(valid_tables)),
        raw_tokens(tables, false),
        normalized_tokens(tables, true),
        pre_tokenizer(tables.pre_tokenizer, origin),
        special(tables.pieces.size()) {
    for (const AddedToken& token : tables.added) special[token.id] = (token.flags & AddedToken::kSpecial) != 0;
  }

  void encode(const MarkedText& text, std::vector<TokenId>& ids) const {
    WordMerger merger(tables.bpe);
    const PreTokenizer::WordSink encode_word = [&](std::string_view word) {
      tables.word_piece.longest_word > 0 ? encode_word_pieces(tables, word, ids) : merger.encode(word, ids);
    };
    for (const AddedTokenFinder::Segment& outer : raw_tokens.split(text)) {
      if (outer.id != kNoToken) {
        ids.push_back(outer.id);
        continue;
      }
      const MarkedText normal = normalize_text(tables.normalizer, text.slice(outer.begin, outer.end));
      for (const AddedTokenFinder::Segment& inner : normalized_tokens.split(normal)) {
        if (inner.id != kNoToken) {
          ids.push_back(inner.id);
          continue;
        }
        pre_tokenizer.split(std::string_view(normal.text).substr(inner.begin, inner.end - inner.begin),
                            outer.begin == 0 && inner.begin == 0, encode_word);
      }
    }
  }

  TokenizerTables tables;
  AddedTokenFinder raw_tokens;
  AddedTokenFinder normalized_tokens;
  PreTokenizer pre_tokenizer;
  std::vector<bool> special;  // By id.
};

Tokenizer::Tokenizer(TokenizerTables tables, std::string_view origin) {
  validate_tables(tables, origin);
  parts_ = std::make_shared<const Parts>(std::move(tables), origin);
}

Tokenizer Tokenizer::from_json(std::string_view tokenizer_json, std::string_view origin) {
  return {read_tokenizer_json(tokenizer_json, origin), origin};
}

std::pair<Tokenizer, std::string> Tokenizer::from_tekken(std::string_view tekken_json, std::string_view origin) {
  TekkenTables tekken = read_tekken_json(tekken_json, origin);
  return {Tokenizer(std::move(tekken.tables), origin), std::move(tekken.version)};
}

Tokenizer Tokenizer::bytes() {
  TokenizerTables tables;
  tables.bpe.byte_level = 1;
  for (TokenId id = 0; id < 256; ++id) {
    tables.pieces.push_back(std::string(1, static_cast<char>(id)));
    tables.bpe.byte_ids[id] = id;
  }
  tables.bpe.merge_starts.resize(tables.pieces.size() + 1);
  return {std::move(tables), "the byte tokenizer"};
}

std::string Tokenizer::serialize() const { return serialize_tables(parts_->tables); }

Tokenizer Tokenizer::deserialize(std::string_view bytes, std::string_view origin) {
  return {deserialize_tables(bytes, origin), origin};
}

Tokenizer Tokenizer::with_start_token(std::string_view piece) const {
  Tokenizer copy = *this;
  copy.start_ = find(piece);
  return copy;
}

std::vector<TokenId> Tokenizer::encode(std::string_view text, bool add_special_tokens) const {
  const TokenizerTables& tables = parts_->tables;
  std::vector<TokenId> ids;
  if (add_special_tokens) ids = tables.prefix;
  parts_->encode(checked_marked_text(text), ids);
  if (!add_special_tokens) return ids;
  if (start_ && (ids.empty() || ids.front() != *start_)) ids.insert(ids.begin(), *start_);
  ids.insert(ids.end(), tables.suffix.begin(), tables.suffix.end());
  return ids;
}

std::vector<TokenId> Tokenizer::encode(const PromptText& prompt) const {
  MarkedText text = checked_marked_text(prompt.text);
  for (const auto& [begin, end] : prompt.literal_ranges) {
    if (begin > end || end > prompt.text.size()) {
      fail(ErrorKind::kInvalidArgument, "the literal range {}..{} is outside a prompt of {} bytes", begin, end,
           prompt.text.size());
    }
    for (size_t at = begin; at < end; ++at) text.literal[at] = true;
  }
  std::vector<TokenId> ids;
  parts_->encode(text, ids);
  return ids;
}

std::span<const TokenId> Tokenizer::opening() const { return parts_->tables.prefix; }
std::span<const TokenId> Tokenizer::closing() const { return parts_->tables.suffix; }

int Tokenizer::size() const { return static_cast<int>(parts_->tables.pieces.size()); }

std::string_view Tokenizer::piece(TokenId id) const {
  return id >= 0 && id < size() ? parts_->tables.pieces[id] : std::string_view();
}

bool Tokenizer::is_special(TokenId id) const { return id >= 0 && id < size() && parts_->special[id]; }

std::optional<TokenId> Tokenizer::find(std::string_view piece) const {
  if (piece.empty()) return std::nullopt;
  const TokenizerTables& tables = parts_->tables;
  for (const AddedToken& token : tables.added) {
    if (token.content == piece) return token.id;
  }
  // From the top, because byte-fallback tokens come first and share their pieces with ordinary ones.
  for (TokenId id = size() - 1; id >= 0; --id) {
    if (tables.pieces[id] == piece) return id;
  }
  return std::nullopt;
}

bool Tokenizer::same_vocabulary(const Tokenizer& other) const {
  return parts_->tables.pieces == other.parts_->tables.pieces;
}

}  // namespace coppice
