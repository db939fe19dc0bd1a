// Reads the tokenizer.json of Hugging Face's `tokenizers`, in versions 1.0 and 2.0 of its format. Its truncation and
// padding are a caller's settings rather than the model's, and are ignored.

#include <algorithm>
#include <charconv>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "base/json.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/tables.h"
#include "text/tokenizer/unicode.h"

namespace coppice {
namespace {

// The split that a ByteLevel pre-tokenizer implies.
constexpr const char* kByteLevelPattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// BERT's words: each mark of punctuation, as which all of ASCII's symbols count, and the runs between them and spaces.
constexpr const char* kBertPattern = R"([\p{P}$+<=>^`|~]|[^\s\p{P}$+<=>^`|~]+)";

// Byte-level vocabularies write printable bytes as themselves, and the other 68 as U+0100 onwards.
std::optional<std::string> byte_level_name_to_bytes(std::string_view name) {
  std::string bytes;
  for (size_t at = 0; at < name.size();) {
    const auto [point, size] = character_at(name, at);
    at += size;
    if ((point > 0x20 && point < 0x7F) || (point > 0xA0 && point < 0x100 && point != 0xAD)) {
      bytes += static_cast<char>(point);
    } else if (point >= 0x100 && point <= 0x120) {
      bytes += static_cast<char>(point - 0x100);
    } else if (point > 0x120 && point <= 0x143) {
      bytes += static_cast<char>(point == 0x143 ? 0xAD : point - 0x121 + 0x7F);
    } else {
      return std::nullopt;
    }
  }
  return bytes;
}

// Reads a name such as <0x0A>.
std::optional<uint8_t> fallback_name_to_byte(std::string_view name) {
  if (name.size() != 6 || !name.starts_with("<0x") || name.back() != '>') return std::nullopt;
  uint8_t byte = 0;
  const char* end = std::from_chars(&name[3], &name[5], byte, 16).ptr;
  return end == &name[5] ? std::optional(byte) : std::nullopt;
}

class TokenizerJsonReader {
 public:
  using Node = nlohmann::json;

  TokenizerJsonReader(std::string_view text, std::string_view origin)
      : root_(parse_json_table(text, origin)), origin_(origin) {}

  TokenizerTables read() {
    for_each_step("normalizer", "normalizers", &TokenizerJsonReader::read_normalizer);
    for_each_step("pre_tokenizer", "pretokenizers", &TokenizerJsonReader::read_pre_tokenizer);
    for_each_step("post_processor", "processors", &TokenizerJsonReader::read_post_processor);
    for_each_step("decoder", "decoders", &TokenizerJsonReader::read_decoder);
    if (const Node& step = member(root_, "piece_normalizer"); !step.is_null()) {
      refuse("piece_normalizer", text(step, "type"));
    }
    const Node& model = member(root_, "model");
    if (flag(model, "byte_level", false)) tables_.bpe.byte_level = 1;
    read_vocabulary(model);
    read_added_tokens();
    read_pieces();
    read_alphabet(model);
    if (!is_word_piece(model)) read_merges(model);
    tables_.bpe.merge_starts.resize(names_.size() + 1, static_cast<uint32_t>(tables_.bpe.merges.size()));
    if (is_word_piece(model) || flag(model, "ignore_merges", false)) read_whole_words();
    return std::move(tables_);
  }

 private:
  using StepReader = void (TokenizerJsonReader::*)(const Node& step, const std::string& type);

  [[noreturn]] void refuse(std::string_view part, std::string_view name) const {
    fail(ErrorKind::kUnsupported, "{}: the tokenizer's {} \"{:.100}\" is not supported", origin_, part, name);
  }

  void expect(bool condition, std::string_view name, std::string_view kind) const {
    if (!condition) fail(ErrorKind::kCorrupt, "{}: \"{:.100}\" must be {}", origin_, name, kind);
  }

  // Null if it is missing.
  static const Node& member(const Node& object, const std::string& key) {
    static const Node missing;
    const auto found = object.find(key);
    return found == object.end() ? missing : *found;
  }

  const std::string& as_text(const Node& value, std::string_view name) const {
    expect(value.is_string(), name, "a string");
    return value.get_ref<const std::string&>();
  }

  TokenId as_id(const Node& value, std::string_view name) const {
    if (!value.is_number_unsigned() || value.get<uint64_t>() >= kMaxVocabulary) {
      fail(ErrorKind::kCorrupt, "{}: the id of \"{:.100}\" must be a number below {}", origin_, name, kMaxVocabulary);
    }
    return value.get<TokenId>();
  }

  const std::string& text(const Node& object, const char* key) const { return as_text(member(object, key), key); }

  const Node& list(const Node& object, const char* key) const {
    expect(member(object, key).is_array(), key, "a list");
    return member(object, key);
  }

  bool flag(const Node& object, const char* key, bool fallback) const {
    const Node& value = member(object, key);
    expect(value.is_null() || value.is_boolean(), key, "true or false");
    return value.is_null() ? fallback : value.get<bool>();
  }

  const std::string& plain_pattern(const Node& step, const char* part) const {
    if (member(step, "pattern").contains("Regex")) refuse(part, "Replace with a Regex");
    const std::string& pattern = text(member(step, "pattern"), "String");
    expect(!pattern.empty(), "pattern", "at least one character");
    return pattern;
  }

  void for_each_step(const char* part, const char* children, StepReader reader) {
    if (!member(root_, part).is_null()) visit_step(member(root_, part), children, reader);
  }

  void visit_step(const Node& step, const char* children, StepReader reader) {
    const std::string& type = text(step, "type");
    if (type != "Sequence") return (this->*reader)(step, type);
    for (const Node& child : list(step, children)) visit_step(child, children, reader);
  }

  void read_normalizer(const Node& step, const std::string& type) {
    using Kind = NormalizerStep::Kind;
    if (type == "NFC") {
      tables_.normalizer.push_back({Kind::kNfc, "", ""});
    } else if (type == "Prepend") {
      tables_.normalizer.push_back({Kind::kPrepend, "", text(step, "prepend")});
    } else if (type == "Replace") {
      tables_.normalizer.push_back({Kind::kReplace, plain_pattern(step, "normalizer"), text(step, "content")});
    } else if (type == "BertNormalizer") {
      const bool lowers = flag(step, "lowercase", true);
      if (flag(step, "clean_text", true)) tables_.normalizer.push_back({Kind::kDropControls, "", ""});
      if (flag(step, "handle_chinese_chars", true)) tables_.normalizer.push_back({Kind::kSpaceOutIdeographs, "", ""});
      if (flag(step, "strip_accents", lowers)) tables_.normalizer.push_back({Kind::kDropAccents, "", ""});
      if (lowers) tables_.normalizer.push_back({Kind::kLowerCase, "", ""});
    } else {
      refuse("normalizer", type);
    }
  }

  void read_pre_tokenizer(const Node& step, const std::string& type) {
    using Kind = PreTokenizerStep::Kind;
    std::vector<PreTokenizerStep>& steps = tables_.pre_tokenizer;
    // A later step would see ByteLevel's stand-ins for bytes, which we never build.
    if (tables_.bpe.byte_level != 0) refuse("pre_tokenizer", type + " after ByteLevel");
    if (type == "ByteLevel") {
      tables_.bpe.byte_level = 1;
      if (flag(step, "add_prefix_space", true)) steps.push_back({Kind::kPrefixEachWord, " "});
      if (flag(step, "use_regex", true)) steps.push_back({Kind::kSplitByRegex, kByteLevelPattern});
    } else if (type == "Digits") {
      steps.push_back({Kind::kSplitByRegex, flag(step, "individual_digits", false) ? "\\p{N}" : "\\p{N}+"});
    } else if (type == "Split") {
      read_split(step);
    } else if (type == "Metaspace") {
      read_metaspace(step);
    } else if (type == "BertPreTokenizer") {
      steps.push_back({Kind::kSplitByRegex, kBertPattern, PreTokenizerStep::Matches::kRemove, 1});
    } else {
      refuse("pre_tokenizer", type);
    }
  }

  void read_split(const Node& step) {
    using Kind = PreTokenizerStep::Kind;
    using Matches = PreTokenizerStep::Matches;
    const std::map<std::string, Matches> behaviors = {{"Isolated", Matches::kIsolate},
                                                      {"Removed", Matches::kRemove},
                                                      {"MergedWithPrevious", Matches::kJoinPrevious},
                                                      {"MergedWithNext", Matches::kJoinNext},
                                                      {"Contiguous", Matches::kJoinEachOther}};
    const auto behavior = behaviors.find(step.contains("behavior") ? text(step, "behavior") : "Isolated");
    if (behavior == behaviors.end()) refuse("Split behavior", text(step, "behavior"));
    const Node& pattern = member(step, "pattern");
    const bool is_regex = pattern.contains("Regex");
    const Node& given = member(pattern, is_regex ? "Regex" : "String");
    tables_.pre_tokenizer.push_back({is_regex ? Kind::kSplitByRegex : Kind::kSplitByString,
                                     given.is_object() ? text(given, "pattern") : as_text(given, "pattern"),
                                     behavior->second, flag(step, "invert", false) ? 1U : 0U});
  }

  void read_metaspace(const Node& step) {
    using Kind = PreTokenizerStep::Kind;
    std::vector<PreTokenizerStep>& steps = tables_.pre_tokenizer;
    const std::string& space = text(step, "replacement");
    std::string scheme = step.contains("prepend_scheme") ? text(step, "prepend_scheme") : "always";
    if (!flag(step, "add_prefix_space", true)) scheme = "never";
    if (scheme != "always" && scheme != "first" && scheme != "never") refuse("prepend_scheme", scheme);
    steps.push_back({Kind::kReplaceSpaces, space});
    if (scheme != "never") steps.push_back({scheme == "first" ? Kind::kPrefixFirstWord : Kind::kPrefixEachWord, space});
    if (flag(step, "split", true)) steps.push_back({Kind::kSplitByString, space, PreTokenizerStep::Matches::kJoinNext});
  }

  void read_post_processor(const Node& step, const std::string& type) {
    if (type == "ByteLevel") return;  // It only adjusts offsets.
    if (type == "BertProcessing") {
      expect(list(step, "cls").size() == 2 && list(step, "sep").size() == 2, type, "two tokens with their ids");
      tables_.prefix = {as_id(list(step, "cls")[1], "cls")};
      tables_.suffix = {as_id(list(step, "sep")[1], "sep")};
      return;
    }
    if (type != "TemplateProcessing") refuse("post_processor", type);
    std::vector<TokenId> before;
    int sequences = 0;
    for (const Node& item : list(step, "single")) {
      if (item.contains("Sequence") || item.contains("seq")) {
        ++sequences;
        continue;
      }
      const std::string name = item.contains("ids") ? "single" : text(member(item, "SpecialToken"), "id");
      for (const Node& id : list(item.contains("ids") ? item : member(member(step, "special_tokens"), name), "ids")) {
        (sequences == 0 ? before : tables_.suffix).push_back(as_id(id, name));
      }
    }
    expect(sequences == 1, "single", "a template with one Sequence");
    tables_.prefix.insert(tables_.prefix.begin(), before.begin(), before.end());
  }

  // Fuse and Strip act on a whole decoded text. A reply continues its prompt, so its first space is kept.
  void read_decoder(const Node& step, const std::string& type) {
    if (type == "ByteLevel") {
      decodes_byte_level_ = true;
    } else if (type == "ByteFallback") {
      decodes_fallback_ = true;
    } else if ((type == "Replace" || type == "Metaspace") && decoder_replacement_.empty()) {
      decoder_replacement_.push_back({NormalizerStep::Kind::kReplace,
                                      type == "Replace" ? plain_pattern(step, "decoder") : text(step, "replacement"),
                                      type == "Replace" ? text(step, "content") : " "});
      const NormalizerStep& replace = decoder_replacement_.back();
      expect(!replace.pattern.empty() && replace.content.size() <= kMaxNormalizerGrowth, type, "a short replacement");
    } else if (type != "Fuse" && type != "Strip" && type != "WordPiece") {
      refuse("decoder", type);
    }
  }

  // Old files do not state a model's type.
  static bool is_word_piece(const Node& model) {
    return member(model, "type") == "WordPiece" ||
           (!model.contains("type") && model.contains("max_input_chars_per_word"));
  }

  void read_model_options(const Node& model) {
    if (is_word_piece(model)) {
      const Node& longest = member(model, "max_input_chars_per_word");
      expect(longest.is_number_unsigned() && longest > 0 && longest <= kMaxWordPieceCharacters,
             "max_input_chars_per_word", "a small number");
      tables_.word_piece = {longest.get<uint32_t>(), text(model, "continuing_subword_prefix")};
      return;
    }
    if (model.contains("type") && text(model, "type") != "BPE") refuse("model", text(model, "type"));
    for (const char* option : {"continuing_subword_prefix", "end_of_word_suffix"}) {
      if (!member(model, option).is_null() && !text(model, option).empty()) refuse("BPE option", option);
    }
    if (!member(model, "dropout").is_null() && member(model, "dropout") != 0) refuse("BPE option", "dropout");
  }

  void read_vocabulary(const Node& model) {
    expect(model.is_object(), "model", "an object");
    read_model_options(model);
    const Node& vocabulary = member(model, "vocab");
    expect(vocabulary.is_object(), "vocab", "an object");
    for (const auto& [name, id] : vocabulary.get_ref<const Node::object_t&>()) {
      ids_.emplace(name, as_id(id, name));
      name_token(as_id(id, name), name);
    }
  }

  void name_token(TokenId id, std::string_view name) {
    if (static_cast<size_t>(id) >= names_.size()) names_.resize(id + 1);
    if (!names_[id].empty() && names_[id] != name) {
      fail(ErrorKind::kCorrupt, R"({}: "{:.100}" and "{:.100}" both have id {})", origin_, names_[id], name, id);
    }
    names_[id] = name;
  }

  TokenId id_of(std::string_view name, const char* user) const {
    const auto found = ids_.find(name);
    if (found == ids_.end()) {
      fail(ErrorKind::kCorrupt, "{}: {} needs \"{:.100}\", which is not in the vocabulary", origin_, user, name);
    }
    return found->second;
  }

  void read_added_tokens() {
    if (member(root_, "added_tokens").is_null()) return;
    for (const Node& token : list(root_, "added_tokens")) {
      const std::string& content = text(token, "content");
      if (content.empty()) continue;
      const TokenId id = ids_.contains(content) ? ids_.at(content) : as_id(member(token, "id"), content);
      const auto bit = [&](const char* key, uint32_t value) { return flag(token, key, false) ? value : 0; };
      const uint32_t flags = bit("special", AddedToken::kSpecial) | bit("single_word", AddedToken::kSingleWord) |
                             bit("lstrip", AddedToken::kStripLeft) | bit("rstrip", AddedToken::kStripRight) |
                             bit("normalized", AddedToken::kNormalized);
      name_token(id, content);
      tables_.added.push_back({id, flags, content});
      // Such a marker is always found before the merges run, except in literal text, where they must not rebuild it.
      const bool always_found = (flags & (AddedToken::kSingleWord | AddedToken::kNormalized)) == 0;
      if (always_found && is_marker_token(content) && spelling(content) == content) unmergeable_.insert(id);
    }
  }

  // The text that a name in the vocabulary matches.
  std::optional<std::string> spelling(std::string_view name) const {
    return tables_.bpe.byte_level != 0 ? byte_level_name_to_bytes(name) : std::string(name);
  }

  void read_pieces() {
    for (const std::string_view name : names_) {
      std::string piece(name);
      if (const auto byte = fallback_name_to_byte(name); byte && decodes_fallback_) {
        piece.assign(1, static_cast<char>(*byte));
      } else if (decodes_byte_level_) {
        if (ids_.contains(name)) piece = byte_level_name_to_bytes(name).value_or(piece);
      } else {
        piece = normalize_text(decoder_replacement_, {piece, std::vector<bool>(piece.size())}).text;
      }
      tables_.pieces.push_back(piece);
    }
  }

  void read_alphabet(const Node& model) {
    BpeTables& bpe = tables_.bpe;
    const bool byte_fallback = flag(model, "byte_fallback", false);
    for (const auto& [name, id] : ids_) {
      if (bpe.byte_level != 0) {
        const std::string bytes = byte_level_name_to_bytes(name).value_or("");
        if (bytes.size() == 1) bpe.byte_ids[static_cast<uint8_t>(bytes[0])] = id;
      } else if (const auto byte = fallback_name_to_byte(name); byte && byte_fallback) {
        bpe.byte_ids[*byte] = id;
      } else if (!name.empty() && character_at(name, 0).size == name.size()) {
        bpe.characters.push_back({character_at(name, 0).code_point, id});
      }
    }
    std::sort(bpe.characters.begin(), bpe.characters.end(),
              [](const CharacterToken& a, const CharacterToken& b) { return a.code_point < b.code_point; });
    if (!member(model, "unk_token").is_null()) {
      // Some files name one that they lack, because their alphabet leaves no use for it.
      const auto unknown = ids_.find(text(model, "unk_token"));
      if (unknown != ids_.end()) bpe.unknown = unknown->second;
    }
    bpe.fuse_unknown = flag(model, "fuse_unk", false) ? 1 : 0;
  }

  // A merge is "left right" in older files and ["left", "right"] in newer ones.
  std::pair<std::string_view, std::string_view> merge_names(const Node& merge) const {
    if (merge.is_array() && merge.size() == 2) return {as_text(merge[0], "merges"), as_text(merge[1], "merges")};
    expect(merge.is_string(), "merges", "a list of pairs");
    const std::string_view both = merge.get_ref<const std::string&>();
    const size_t space = both.find(' ');
    expect(space != std::string_view::npos, both, "two tokens and a space, as it is in merges");
    return {both.substr(0, space), both.substr(space + 1)};
  }

  void read_merges(const Node& model) {
    std::map<std::pair<TokenId, TokenId>, Merge> merges;
    uint32_t rank = 0;
    for (const Node& merge : list(model, "merges")) {
      const auto [left, right] = merge_names(merge);
      const std::pair pair(id_of(left, "a merge"), id_of(right, "a merge"));
      const TokenId result = id_of(std::string(left).append(right), "a merge");
      if (!unmergeable_.contains(result)) merges[pair] = {pair.second, rank++, result};
    }
    BpeTables& bpe = tables_.bpe;
    for (const auto& [pair, merge] : merges) {
      bpe.merge_starts.resize(pair.first + 1, static_cast<uint32_t>(bpe.merges.size()));
      bpe.merges.push_back(merge);
    }
  }

  void read_whole_words() {
    std::map<std::string, TokenId> words;
    for (const auto& [name, id] : ids_) {
      if (const auto word = spelling(name); word && !unmergeable_.contains(id)) words.emplace(*word, id);
    }
    for (const auto& [word, id] : words) {
      tables_.bpe.whole_words.push_back(word);
      tables_.bpe.whole_word_ids.push_back(id);
    }
  }

  const Node root_;  // The views below point into it.
  std::string_view origin_;
  TokenizerTables tables_;
  std::unordered_map<std::string_view, TokenId> ids_;  // Of the model's vocabulary, which may lack added tokens.
  std::vector<std::string_view> names_;                // By id.
  std::unordered_set<TokenId> unmergeable_;
  std::vector<NormalizerStep> decoder_replacement_;  // At most one.
  bool decodes_byte_level_ = false;
  bool decodes_fallback_ = false;
};

}  // namespace

TokenizerTables read_tokenizer_json(std::string_view text, std::string_view origin) {
  return TokenizerJsonReader(text, origin).read();
}

}  // namespace coppice
