#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/types.h"

namespace coppice {

constexpr TokenId kNoToken = -1;
constexpr size_t kMaxVocabulary = size_t{1} << 21;
constexpr size_t kMaxAddedTokenBytes = 1024;
constexpr size_t kMaxTextSteps = 16;  // Of the normaliser, and of the pre-tokenizer.
constexpr size_t kMaxPatternBytes = 4096;
constexpr size_t kMaxWordPieceCharacters = 1024;  // Of a word.
constexpr size_t kMaxNormalizerGrowth = 64;       // Bytes out for each byte in.

// Strings stored end to end.
struct StringTable {
  std::string bytes;
  std::vector<uint32_t> ends;

  size_t size() const { return ends.size(); }
  std::string_view operator[](size_t index) const {
    const uint32_t begin = index == 0 ? 0 : ends[index - 1];
    return std::string_view(bytes).substr(begin, ends[index] - begin);
  }
  void push_back(std::string_view text) {
    bytes += text;
    ends.push_back(static_cast<uint32_t>(bytes.size()));
  }
  bool operator==(const StringTable&) const = default;
};

struct NormalizerStep {
  enum class Kind : uint32_t {
    kNfc,
    kPrepend,
    kReplace,
    // BERT's, which map each character alone.
    kDropControls,
    kSpaceOutIdeographs,
    kDropAccents,
    kLowerCase,
  };
  Kind kind = Kind::kNfc;
  std::string pattern;  // kReplace: a plain string.
  std::string content;
};

struct PreTokenizerStep {
  enum class Kind : uint32_t {
    kSplitByRegex,
    kSplitByString,
    kReplaceSpaces,
    kPrefixEachWord,  // Both prefixes are left out where the word already starts with `text`.
    kPrefixFirstWord,
  };
  // What a split does with the text that its pattern matches.
  enum class Matches : uint32_t { kIsolate, kRemove, kJoinPrevious, kJoinNext, kJoinEachOther };
  Kind kind = Kind::kSplitByRegex;
  std::string text;
  Matches matches = Matches::kIsolate;
  uint32_t invert = 0;
};

// Found in the text before it is split into words.
struct AddedToken {
  static constexpr uint32_t kSpecial = 1;
  static constexpr uint32_t kSingleWord = 2;
  static constexpr uint32_t kStripLeft = 4;
  static constexpr uint32_t kStripRight = 8;
  static constexpr uint32_t kNormalized = 16;
  TokenId id = 0;
  uint32_t flags = 0;
  std::string content;
};

struct Merge {
  TokenId right;
  uint32_t rank;  // The lowest goes first.
  TokenId result;
};

struct CharacterToken {
  int32_t code_point;
  TokenId id;
};

struct BpeTables {
  // A word starts as bytes if `byte_level`, and otherwise as characters, which fall back on bytes, then on `unknown`.
  uint32_t byte_level = 0;
  std::vector<TokenId> byte_ids = std::vector<TokenId>(256, kNoToken);
  std::vector<CharacterToken> characters;  // Sorted.
  TokenId unknown = kNoToken;
  uint32_t fuse_unknown = 0;

  // The merges whose left token is t are [merge_starts[t], merge_starts[t + 1]), sorted by right token.
  std::vector<uint32_t> merge_starts;
  std::vector<Merge> merges;

  // Words that are one token whatever the merges say. Sorted; empty unless the model sets ignore_merges.
  StringTable whole_words;
  std::vector<TokenId> whole_word_ids;

  TokenId whole_word_id(std::string_view word) const;  // Or kNoToken.
};

// WordPiece looks up BpeTables' whole words, and falls back on its unknown token.
struct WordPieceTables {
  uint32_t longest_word = 0;  // In characters. 0: the tokenizer is BPE.
  std::string continuation;   // What the names of tokens start with that go on with a word.
};

// A tokenizer.json boiled down to flat arrays.
struct TokenizerTables {
  StringTable pieces;  // By id.
  std::vector<AddedToken> added;
  std::vector<NormalizerStep> normalizer;
  std::vector<PreTokenizerStep> pre_tokenizer;
  BpeTables bpe;
  std::vector<TokenId> prefix;  // What add_special_tokens puts around the text.
  std::vector<TokenId> suffix;
  WordPieceTables word_piece;
};

TokenizerTables read_tokenizer_json(std::string_view text, std::string_view origin);

struct TekkenTables {
  TokenizerTables tables;
  std::string version;  // Such as "v11". It decides the chat format.
};

TekkenTables read_tekken_json(std::string_view text, std::string_view origin);

std::string serialize_tables(const TokenizerTables& tables);
TokenizerTables deserialize_tables(std::string_view bytes, std::string_view origin);

// Throws unless every index is in range and every limit above is kept. Encoding relies on nothing else.
void validate_tables(const TokenizerTables& tables, std::string_view origin);

}  // namespace coppice
