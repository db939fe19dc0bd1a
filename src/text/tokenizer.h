#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/types.h"
#include "text/prompt_text.h"

namespace coppice {

struct TokenizerTables;

// Byte-pair encoding or WordPiece, as a Hugging Face tokenizer.json describes it. Immutable: copies are cheap, and
// threads may share one.
class Tokenizer {
 public:
  // Throws kUnsupported, naming the part, for what we do not implement, and kCorrupt for a malformed file.
  static Tokenizer from_json(std::string_view tokenizer_json, std::string_view origin);
  // The same for Mistral's tekken.json. Also gives the file's version, such as "v11".
  static std::pair<Tokenizer, std::string> from_tekken(std::string_view tekken_json, std::string_view origin);
  // 256 tokens, each id standing for that byte.
  static Tokenizer bytes();

  // Compact, versioned tables that load without parsing JSON. deserialize checks every index in them.
  std::string serialize() const;
  static Tokenizer deserialize(std::string_view bytes, std::string_view origin);

  // The same, but add_special_tokens also opens each text with this token, unless it is there already. A piece that is
  // no token changes nothing. It is no part of the serialised tables.
  Tokenizer with_start_token(std::string_view piece) const;

  // The ids that the `tokenizers` library gives. Text that is not UTF-8 is kInvalidArgument.
  std::vector<TokenId> encode(std::string_view text, bool add_special_tokens) const;
  // As encode(prompt.text, false), except that no added token is matched where it would touch a literal range. Added
  // tokens made of white space alone mark nothing, so they are matched everywhere.
  std::vector<TokenId> encode(const PromptText& prompt) const;
  // What the tables put around a text as its special tokens.
  std::span<const TokenId> opening() const;
  std::span<const TokenId> closing() const;

  // One more than the highest id. A model may have more rows of logits than this.
  int size() const;
  // The bytes that a token stands for, which may be part of a character. Empty for an id with no token.
  std::string_view piece(TokenId id) const;
  bool is_special(TokenId id) const;
  // The token with this piece, preferring added tokens. Takes time linear in size().
  std::optional<TokenId> find(std::string_view piece) const;
  // Whether every id has the same piece in both.
  bool same_vocabulary(const Tokenizer& other) const;

 private:
  struct Parts;
  Tokenizer(TokenizerTables tables, std::string_view origin);

  std::shared_ptr<const Parts> parts_;
  std::optional<TokenId> start_;
};

}  // namespace coppice
