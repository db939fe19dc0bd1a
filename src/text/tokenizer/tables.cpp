#include "text/tokenizer/tables.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <type_traits>

#include "base/error.h"
#include "text/tokenizer/unicode.h"

namespace coppice {
namespace {

static_assert(std::endian::native == std::endian::little, "the tables are stored as they lie in memory");

constexpr uint32_t kTablesMagic = 0x4B4F5443;  // "CTOK"
constexpr uint32_t kBpeVersion = 1;
constexpr uint32_t kWordPieceVersion = 2;  // The same tables, and then WordPiece's.

template <class T, class Record>
concept TablesRecord = std::is_same_v<std::remove_const_t<T>, Record>;

// The stored order of each record's fields, shared by the writer and the reader.
void visit_table_fields(TablesRecord<StringTable> auto& t, auto& visit) { visit(t.bytes, t.ends); }
void visit_table_fields(TablesRecord<AddedToken> auto& t, auto& visit) { visit(t.id, t.flags, t.content); }
void visit_table_fields(TablesRecord<NormalizerStep> auto& t, auto& visit) { visit(t.kind, t.pattern, t.content); }
void visit_table_fields(TablesRecord<PreTokenizerStep> auto& t, auto& visit) {
  visit(t.kind, t.text, t.matches, t.invert);
}
void visit_table_fields(TablesRecord<BpeTables> auto& t, auto& visit) {
  visit(t.byte_level, t.byte_ids, t.characters, t.unknown, t.fuse_unknown, t.merge_starts, t.merges, t.whole_words,
        t.whole_word_ids);
}
void visit_table_fields(TablesRecord<TokenizerTables> auto& t, auto& visit) {
  visit(t.pieces, t.added, t.normalizer, t.pre_tokenizer, t.bpe, t.prefix, t.suffix);
}

class TablesWriter {
 public:
  void operator()(const auto&... values) { (write(values), ...); }
  std::string take() { return std::move(bytes_); }

 private:
  template <class T>
  void write(const T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else if constexpr (std::ranges::range<T>) {
      write(static_cast<uint32_t>(value.size()));
      for (const auto& element : value) write(element);
    } else {
      visit_table_fields(value, *this);
    }
  }

  std::string bytes_;
};

class TablesReader {
 public:
  TablesReader(std::string_view bytes, std::string_view origin) : rest_(bytes), origin_(origin) {}
  void operator()(auto&... values) { (read(values), ...); }
  bool at_end() const { return rest_.empty(); }

 private:
  template <class T>
  void read(T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      std::memcpy(&value, take(sizeof value), sizeof value);
    } else if constexpr (std::ranges::range<T>) {
      using Element = typename T::value_type;
      uint32_t count = 0;
      read(count);
      value.clear();
      if constexpr (std::is_trivially_copyable_v<Element>) {
        const char* data = take(count * sizeof(Element));
        value.resize(count);
        if (count > 0) std::memcpy(value.data(), data, count * sizeof(Element));
      } else {
        for (uint32_t i = 0; i < count; ++i) read(value.emplace_back());
      }
    } else {
      visit_table_fields(value, *this);
    }
  }

  const char* take(size_t size) {
    if (size > rest_.size()) fail(ErrorKind::kCorrupt, "{}: the tokenizer's tables are cut short", origin_);
    const char* data = rest_.data();
    rest_.remove_prefix(size);
    return data;
  }

  std::string_view rest_;
  std::string_view origin_;
};

bool is_sound_table(const StringTable& table) {
  return std::is_sorted(table.ends.begin(), table.ends.end()) &&
         table.bytes.size() == (table.ends.empty() ? 0 : table.ends.back());
}

bool is_short_text(std::string_view text, size_t limit) {
  return !text.empty() && text.size() <= limit && valid_utf8_prefix(text) == text.size();
}

bool is_sound_normalizer(const std::vector<NormalizerStep>& steps) {
  size_t growth = 1;
  for (const NormalizerStep& step : steps) {
    if (step.kind > NormalizerStep::Kind::kLowerCase) return false;
    if (step.kind > NormalizerStep::Kind::kDropControls) growth *= 3;
    if (step.kind == NormalizerStep::Kind::kReplace) {
      if (!is_short_text(step.pattern, kMaxPatternBytes)) return false;
      growth *= std::max<size_t>(1, ceil_div(step.content.size(), step.pattern.size()));
    }
    if (!step.content.empty() && !is_short_text(step.content, kMaxNormalizerGrowth)) return false;
    if (growth > kMaxNormalizerGrowth) return false;
  }
  return steps.size() <= kMaxTextSteps;
}

bool is_sound_pre_tokenizer(const std::vector<PreTokenizerStep>& steps) {
  using Kind = PreTokenizerStep::Kind;
  size_t prefixes = 0;
  for (const PreTokenizerStep& step : steps) {
    if (step.kind > Kind::kPrefixFirstWord || step.matches > PreTokenizerStep::Matches::kJoinEachOther) return false;
    if (!is_short_text(step.text, kMaxPatternBytes)) return false;
    if (step.kind >= Kind::kReplaceSpaces && character_at(step.text, 0).size != step.text.size()) return false;
    if (step.kind >= Kind::kPrefixEachWord) ++prefixes;
  }
  // Splitting and prefixing in turn would double the text each time.
  return steps.size() <= kMaxTextSteps && prefixes <= 2;
}

}  // namespace

TokenId BpeTables::whole_word_id(std::string_view word) const {
  const std::vector<TokenId>& ids = whole_word_ids;
  const auto word_of = [&](const TokenId& id) { return whole_words[&id - ids.data()]; };
  const auto found =
      std::partition_point(ids.begin(), ids.end(), [&](const TokenId& id) { return word_of(id) < word; });
  return found != ids.end() && word_of(*found) == word ? *found : kNoToken;
}

std::string serialize_tables(const TokenizerTables& tables) {
  TablesWriter write;
  const WordPieceTables& word_piece = tables.word_piece;
  write(kTablesMagic, word_piece.longest_word > 0 ? kWordPieceVersion : kBpeVersion, tables);
  if (word_piece.longest_word > 0) write(word_piece.longest_word, word_piece.continuation);
  return write.take();
}

TokenizerTables deserialize_tables(std::string_view bytes, std::string_view origin) {
  TablesReader read(bytes, origin);
  uint32_t magic = 0;
  uint32_t version = 0;
  read(magic, version);
  if (magic != kTablesMagic) fail(ErrorKind::kCorrupt, "{}: these are not a tokenizer's tables", origin);
  if (version != kBpeVersion && version != kWordPieceVersion) {
    fail(ErrorKind::kUnsupported, "{}: the tokenizer's tables are version {}, not {} or {}: pull the model again",
         origin, version, kBpeVersion, kWordPieceVersion);
  }
  TokenizerTables tables;
  read(tables);
  if (version == kWordPieceVersion) read(tables.word_piece.longest_word, tables.word_piece.continuation);
  if (!read.at_end()) fail(ErrorKind::kCorrupt, "{}: stray bytes follow the tokenizer's tables", origin);
  return tables;
}

void validate_tables(const TokenizerTables& tables, std::string_view origin) {
  const auto require = [&](bool condition, const char* part) {
    if (!condition) fail(ErrorKind::kCorrupt, "{}: the tokenizer's {} is malformed or too large", origin, part);
  };
  const size_t size = tables.pieces.size();
  const auto is_id = [&](TokenId id) { return id >= 0 && static_cast<size_t>(id) < size; };
  const auto is_id_or_none = [&](TokenId id) { return id == kNoToken || is_id(id); };
  const auto all = [](const auto& range, const auto& test) { return std::all_of(range.begin(), range.end(), test); };
  const BpeTables& bpe = tables.bpe;

  require(size > 0 && size <= kMaxVocabulary && is_sound_table(tables.pieces), "vocabulary");
  require(all(tables.added,
              [&](const AddedToken& token) {
                return is_id(token.id) && is_short_text(token.content, kMaxAddedTokenBytes);
              }),
          "list of added tokens");
  require(is_sound_normalizer(tables.normalizer), "normalizer");
  require(is_sound_pre_tokenizer(tables.pre_tokenizer), "pre_tokenizer");
  require(all(tables.prefix, is_id) && all(tables.suffix, is_id), "post_processor");
  require(bpe.byte_ids.size() == 256 && all(bpe.byte_ids, is_id_or_none) && is_id_or_none(bpe.unknown) &&
              all(bpe.characters, [&](const CharacterToken& token) { return is_id(token.id); }),
          "alphabet");
  require(bpe.merge_starts.size() == size + 1 && std::is_sorted(bpe.merge_starts.begin(), bpe.merge_starts.end()) &&
              bpe.merge_starts.back() == bpe.merges.size() &&
              all(bpe.merges, [&](const Merge& merge) { return is_id(merge.result); }),
          "list of merges");
  require(is_sound_table(bpe.whole_words) && bpe.whole_word_ids.size() == bpe.whole_words.size() &&
              all(bpe.whole_word_ids, is_id),
          "list of words");
  const auto& [longest_word, continuation] = tables.word_piece;
  require(longest_word == 0 || (longest_word <= kMaxWordPieceCharacters && continuation.size() <= kMaxAddedTokenBytes &&
                                is_id(bpe.unknown)),
          "WordPiece model");
}

}  // namespace coppice
