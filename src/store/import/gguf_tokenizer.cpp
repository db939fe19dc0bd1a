// Rebuilds the tokenizer.json that a GGUF file was made from, so that one reader checks both.

#include "store/import/gguf_tokenizer.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <unordered_set>

#include "base/error.h"
#include "model/families/config.h"
#include "text/tokenizer/tables.h"

namespace coppice {
namespace {

using TokenizerNode = nlohmann::json;

enum class GgufTokenKind { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

constexpr const char* kSpaceMark = "\xE2\x96\x81";
// SentencePiece vocabularies have shorter pieces and fewer merges by far. Both bound the search for merges.
constexpr size_t kMaxScoredPieceBytes = 256;
constexpr size_t kMaxFoundMerges = 1 << 21;

// A byte-level tokenizer's rules, by its tokenizer.ggml.pre. Any architecture may use any of them.
struct NamedSplit {
  std::string_view names;  // Between spaces.
  const char* pattern;
  bool then_plain_split = false;  // ByteLevel's own follows the pattern.
  bool nfc = false;
  bool whole_words = false;
  bool adds_bos = false;  // Unless the file says otherwise.
};

#define COPPICE_WORDS(letters, marks, digits)                                                      \
  R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?)" letters "+|" digits R"(| ?[^\s\p{L})" marks \
  R"(\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)"

constexpr std::array<NamedSplit, 8> kNamedSplits = {{
    {.names = " gpt-2 granite-docling ", .pattern = nullptr, .then_plain_split = true},
    {.names = " smollm refact starcoder ", .pattern = R"(\p{N})", .then_plain_split = true},
    {.names = " dbrx smaug-bpe ", .pattern = COPPICE_WORDS(R"(\p{L})", "", R"(\p{N}{1,3})")},
    {.names = " llama-bpe llama3 llama-v3 lfm2 ",
     .pattern = COPPICE_WORDS(R"(\p{L})", "", R"(\p{N}{1,3})"),
     .whole_words = true,
     .adds_bos = true},
    {.names = " qwen2 deepseek-r1-qwen ", .pattern = COPPICE_WORDS(R"(\p{L})", "", R"(\p{N})"), .nfc = true},
    {.names = " qwen35 ", .pattern = COPPICE_WORDS(R"([\p{L}\p{M}])", R"(\p{M})", R"(\p{N})"), .nfc = true},
    {.names = " gpt-4o ",
     .pattern = R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
                R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
                R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
                R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
                R"(\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)"},
    {.names = " tekken pixtral ",
     .pattern = R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|)"
                R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|)"
                R"(\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
     .whole_words = true,
     .adds_bos = true},
}};

#undef COPPICE_WORDS

TokenizerNode replace_step(const char* from, const char* to) {
  return {{"type", "Replace"}, {"pattern", {{"String", from}}}, {"content", to}};
}

class GgufTokenizerReader {
 public:
  explicit GgufTokenizerReader(const GgufHeader& header)
      : header_(header),
        fields_(header.settings("tokenizer.ggml.")),
        settings_(fields_, header.origin() + ": tokenizer.ggml"),
        architecture_(header.settings("general.").value("architecture", Json())),
        tokens_(header.texts("tokenizer.ggml.tokens")),
        kinds_(per_token("tokenizer.ggml.token_type", 1)) {}

  std::string tokenizer_json() {
    if (tokens_.empty() || tokens_.size() > kMaxVocabulary) {
      fail(ErrorKind::kCorrupt, "{}: tokenizer.ggml.tokens must list from 1 to {} tokens", header_.origin(),
           kMaxVocabulary);
    }
    std::string model = settings_.text("model");
    // Ollama writes Gemma 4's tokenizer as "llama", with scores that only count up. Its merges are what holds.
    if (model == "llama" && settings_.text("pre", "") == "gemma4") model = "gemma4";
    if (model == "bert") {
      describe_word_pieces();
    } else {
      if (model != "gpt2" && model != "llama" && model != "gemma4") refuse("tokenizer", model);
      read_vocabulary();
      const bool adds_bos = model == "gpt2" ? describe_byte_level() : describe_characters(model == "llama");
      root_["model"]["merges"] = model == "llama" ? merges_from_scores() : listed_merges();
      describe_framing(adds_bos);
    }
    try {
      return root_.dump();
    } catch (const TokenizerNode::type_error&) {
      fail(ErrorKind::kCorrupt, "{}: a token, merge or setting of the tokenizer is not UTF-8", header_.origin());
    }
  }

 private:
  [[noreturn]] void refuse(std::string_view part, std::string_view name) const {
    fail(ErrorKind::kUnsupported, "{}: the {} \"{:.60}\" is not supported", header_.origin(), part, name);
  }

  std::vector<double> per_token(const char* key, double fallback) const {
    std::vector<double> values = header_.has(key) ? header_.numbers(key) : std::vector(tokens_.size(), fallback);
    if (values.size() != tokens_.size()) {
      fail(ErrorKind::kCorrupt, "{}: {} has {} items for {} tokens", header_.origin(), key, values.size(),
           tokens_.size());
    }
    return values;
  }

  bool is(size_t id, GgufTokenKind kind) const { return kinds_[id] == static_cast<int>(kind); }

  // Phi's chat markers swallow the space and line breaks that follow them, which a GGUF file cannot record.
  bool takes_space_after(std::string_view token) const {
    return architecture_ == "phi3" && token.starts_with("<|") && token != "<|endoftext|>";
  }

  // Added tokens go in the vocabulary too, since merges may use them, unless ByteLevel would misread their text.
  void read_vocabulary() {
    TokenizerNode& vocabulary = root_["model"]["vocab"] = TokenizerNode::object();
    const bool byte_level = settings_.text("model") == "gpt2";
    for (size_t id = 0; id < tokens_.size(); ++id) {
      const std::string token(tokens_[id]);
      if (token.empty() || is(id, GgufTokenKind::kUnused) || vocabulary.contains(token)) continue;
      const bool special = is(id, GgufTokenKind::kControl) || is(id, GgufTokenKind::kUnknown);
      const bool added = special || is(id, GgufTokenKind::kUserDefined);
      if (added) {
        root_["added_tokens"].push_back(
            {{"id", id}, {"content", token}, {"special", special}, {"rstrip", takes_space_after(token)}});
      }
      if (is(id, GgufTokenKind::kUnknown)) root_["model"]["unk_token"] = token;
      const bool ascii = std::ranges::all_of(token, [](unsigned char c) { return c < 0x80; });
      if (!added || !byte_level || ascii) vocabulary[token] = id;
    }
  }

  // The file marks the tokens that start a word, where tokenizer.json marks the others.
  void describe_word_pieces() {
    const auto token_of = [&](const char* key, const char* older_key) {
      const int id = settings_.index(settings_.has(key) ? key : older_key, static_cast<int>(tokens_.size()) - 1, -1);
      if (id < 0) fail(ErrorKind::kCorrupt, "{}: tokenizer.ggml.{} is missing", header_.origin(), key);
      return TokenizerNode::array({tokens_[id], id});
    };
    TokenizerNode& model = root_["model"] = {{"type", "WordPiece"},
                                             {"continuing_subword_prefix", "##"},
                                             {"max_input_chars_per_word", 100},
                                             {"unk_token", token_of("unknown_token_id", "unknown_token_id")[0]}};
    for (size_t id = 0; id < tokens_.size(); ++id) {
      const std::string token(tokens_[id]);
      const bool is_bracketed = token.starts_with('[') && token.ends_with(']');
      model["vocab"][token.starts_with(kSpaceMark) ? token.substr(std::string_view(kSpaceMark).size())
                     : is_bracketed                ? token
                                                   : "##" + token] = id;
      if (is_bracketed && is(id, GgufTokenKind::kControl))
        root_["added_tokens"].push_back({{"id", id}, {"content", token}, {"special", true}});
    }
    const bool lowers = settings_.flag("normalizer.lowercase", true);
    root_["normalizer"] = {{"type", "BertNormalizer"},
                           {"lowercase", lowers},
                           {"strip_accents", settings_.flag("normalizer.strip_accents", lowers)}};
    root_["pre_tokenizer"]["type"] = "BertPreTokenizer";
    root_["post_processor"] = {{"type", "BertProcessing"},
                               {"cls", token_of("cls_token_id", "bos_token_id")},
                               {"sep", token_of("seperator_token_id", "eos_token_id")}};
  }

  // Both return whether a text starts with BOS by default.
  bool describe_byte_level() {
    const std::string name = settings_.text("pre");
    const auto* split = std::ranges::find_if(kNamedSplits, [&](const NamedSplit& known) {
      return known.names.find(" " + name + " ") != std::string_view::npos;
    });
    if (split == kNamedSplits.end()) refuse("pre-tokenizer", name);
    TokenizerNode steps = TokenizerNode::array();
    if (split->pattern != nullptr) {
      steps.push_back({{"type", "Split"}, {"pattern", {{"Regex", split->pattern}}}, {"behavior", "Isolated"}});
    }
    steps.push_back({{"type", "ByteLevel"},
                     {"add_prefix_space", settings_.flag("add_space_prefix", false)},
                     {"use_regex", split->then_plain_split}});
    root_["pre_tokenizer"] = {{"type", "Sequence"}, {"pretokenizers", steps}};
    root_["decoder"]["type"] = "ByteLevel";
    // SmolLM3 has Llama 3's tokenizer without its BOS, which the converter takes for Smaug's.
    root_["model"]["ignore_merges"] =
        split->whole_words || (name == "smaug-bpe" && architecture_ == "smollm3") || architecture_ == "gpt-oss";
    if (settings_.flag("normalizer.nfc", split->nfc)) root_["normalizer"]["type"] = "NFC";
    return split->adds_bos;
  }

  bool describe_characters(bool prefix_by_default) {
    TokenizerNode steps = TokenizerNode::array();
    if (settings_.has("metaspace.prepend_scheme")) {
      root_["pre_tokenizer"] = {{"type", "Metaspace"},
                                {"replacement", kSpaceMark},
                                {"prepend_scheme", settings_.text("metaspace.prepend_scheme")},
                                {"split", false}};
    } else if (settings_.flag("add_space_prefix", prefix_by_default)) {
      steps.push_back({{"type", "Prepend"}, {"prepend", kSpaceMark}});
    }
    steps.push_back(replace_step(" ", kSpaceMark));
    root_["normalizer"] = {{"type", "Sequence"}, {"normalizers", steps}};
    root_["decoder"] = {{"type", "Sequence"},
                        {"decoders", {replace_step(kSpaceMark, " "), {{"type", "ByteFallback"}}}}};
    root_["model"]["byte_fallback"] = root_["model"]["fuse_unk"] = true;
    return true;
  }

  TokenizerNode listed_merges() const {
    const std::vector<std::string_view> merges = header_.texts("tokenizer.ggml.merges");
    if (merges.empty()) fail(ErrorKind::kCorrupt, "{}: tokenizer.ggml.merges is missing", header_.origin());
    return merges;
  }

  // SentencePiece joins the neighbours that make the best-scored piece, so each way to make a piece is a merge.
  TokenizerNode merges_from_scores() const {
    const std::vector<double> scores = per_token("tokenizer.ggml.scores", 0);
    std::vector<size_t> order;
    std::unordered_set<std::string_view> pieces;
    for (size_t id = 0; id < tokens_.size(); ++id) {
      if (is(id, GgufTokenKind::kNormal) && pieces.insert(tokens_[id]).second) order.push_back(id);
    }
    std::ranges::stable_sort(order, [&](size_t a, size_t b) { return scores[a] > scores[b]; });
    TokenizerNode merges = TokenizerNode::array();
    for (const size_t id : order) {
      const std::string_view piece = tokens_[id];
      if (piece.size() > kMaxScoredPieceBytes || merges.size() > kMaxFoundMerges) {
        fail(ErrorKind::kUnsupported, "{}: a scored vocabulary may have tokens of {} bytes and {} merges at most",
             header_.origin(), kMaxScoredPieceBytes, kMaxFoundMerges);
      }
      for (size_t cut = 1; cut < piece.size(); ++cut) {
        if (!pieces.contains(piece.substr(0, cut)) || !pieces.contains(piece.substr(cut))) continue;
        merges.push_back(TokenizerNode::array({piece.substr(0, cut), piece.substr(cut)}));
      }
    }
    return merges;
  }

  void describe_framing(bool adds_bos) {
    for (const char* step : {"normalizer.lowercase", "normalizer.strip_accents", "remove_extra_whitespaces"}) {
      if (settings_.flag(step, false)) refuse("tokenizer option", step);
    }
    TokenizerNode& framing = root_["post_processor"] = {{"type", "TemplateProcessing"}};
    const auto add = [&](const char* key) {
      if (!settings_.has(key)) return;
      framing["single"].push_back({{"SpecialToken", {{"id", key}}}});
      framing["special_tokens"][key]["ids"].push_back(TokenizerNode(fields_.at(key)));
    };
    if (settings_.flag("add_bos_token", adds_bos)) add("bos_token_id");
    framing["single"].push_back({{"Sequence", nullptr}});
    if (settings_.flag("add_eos_token", false)) add("eos_token_id");
  }

  const GgufHeader& header_;
  Json fields_;
  Config settings_;
  Json architecture_;
  std::vector<std::string_view> tokens_;
  std::vector<double> kinds_;
  TokenizerNode root_;
};

}  // namespace

Tokenizer read_gguf_tokenizer(const GgufHeader& header) {
  const std::string text = GgufTokenizerReader(header).tokenizer_json();  // The reader's tree is freed here.
  return Tokenizer::from_json(text, header.origin());
}

}  // namespace coppice
