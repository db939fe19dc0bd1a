// Reads Mistral's tekken.json: control tokens, then byte strings in order of rank. As in tiktoken, there is no list of
// merges: two neighbours join if that makes a token, and the lowest rank goes first.

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <optional>
#include <unordered_map>

#include "base/base64.h"
#include "base/error.h"
#include "base/json.h"
#include "text/tokenizer/tables.h"

namespace coppice {
namespace {

constexpr size_t kMaxTekkenControls = 1 << 16;
constexpr size_t kMaxTekkenTokenBytes = 256;  // These two bound the search for merges.
constexpr size_t kMaxTekkenMerges = 1 << 22;

// Of the files that do not list their own.
constexpr std::array kFirstTekkenControls = {"<unk>",
                                             "<s>",
                                             "</s>",
                                             "[INST]",
                                             "[/INST]",
                                             "[AVAILABLE_TOOLS]",
                                             "[/AVAILABLE_TOOLS]",
                                             "[TOOL_RESULTS]",
                                             "[/TOOL_RESULTS]",
                                             "[TOOL_CALLS]",
                                             "[IMG]",
                                             "<pad>",
                                             "[IMG_BREAK]",
                                             "[IMG_END]",
                                             "[PREFIX]",
                                             "[MIDDLE]",
                                             "[SUFFIX]",
                                             "[SYSTEM_PROMPT]",
                                             "[/SYSTEM_PROMPT]",
                                             "[TOOL_CONTENT]"};

class TekkenReader {
 public:
  using Node = nlohmann::json;

  TekkenReader(std::string_view text, std::string_view origin)
      : root_(parse_json_table(text, origin)), origin_(origin) {}

  TekkenTables read() {
    const Node& config = member(root_, "config", Node::value_t::object);
    const size_t controls = number(config, "default_num_special_tokens", kMaxTekkenControls);
    const size_t size = number(config, "default_vocab_size", kMaxVocabulary);
    require(size >= controls + 256, "\"default_vocab_size\" leaves no room for a token for each byte");
    tables_.pre_tokenizer.push_back({PreTokenizerStep::Kind::kSplitByRegex, text(config, "pattern")});
    read_controls(controls);
    read_vocabulary(size - controls);
    find_merges(controls);
    return {std::move(tables_), text(config, "version")};
  }

 private:
  void require(bool holds, std::string_view problem) const {
    if (!holds) fail(ErrorKind::kCorrupt, "{}: {}", origin_, problem);
  }

  const Node& member(const Node& object, const char* key, Node::value_t type) const {
    const auto found = object.find(key);
    if (found == object.end() || found->type() != type) {
      fail(ErrorKind::kCorrupt, "{}: \"{}\" is missing, or is not a JSON {}", origin_, key, Node(type).type_name());
    }
    return *found;
  }

  const std::string& text(const Node& object, const char* key) const {
    return member(object, key, Node::value_t::string).get_ref<const std::string&>();
  }

  size_t number(const Node& object, const char* key, size_t limit) const {
    const auto value = member(object, key, Node::value_t::number_unsigned).get<uint64_t>();
    if (value > limit) fail(ErrorKind::kCorrupt, "{}: \"{}\" is {}, but may be {} at most", origin_, key, value, limit);
    return value;
  }

  void read_controls(size_t count) {
    std::vector<std::string> names(kFirstTekkenControls.begin(), kFirstTekkenControls.end());
    if (const auto listed = root_.find("special_tokens"); listed != root_.end() && !listed->is_null()) {
      names.clear();
      for (const Node& token : member(root_, "special_tokens", Node::value_t::array)) {
        require(number(token, "rank", kMaxTekkenControls) == names.size(),
                "\"special_tokens\" is not in order of rank");
        names.push_back(text(token, "token_str"));
      }
    }
    require(names.size() <= count, "there are more special tokens than \"default_num_special_tokens\"");
    while (names.size() < count) names.push_back(fmt::format("<SPECIAL_{}>", names.size()));
    for (TokenId id = 0; const std::string& name : names) {
      if (name == "<s>") tables_.prefix = {id};
      tables_.pieces.push_back(name);
      tables_.added.push_back({id++, AddedToken::kSpecial, name});
    }
  }

  // The file lists more tokens than the model has.
  void read_vocabulary(size_t count) {
    const Node& listed = member(root_, "vocab", Node::value_t::array);
    require(listed.size() >= count, "\"vocab\" is shorter than \"default_vocab_size\" says");
    tables_.bpe.byte_level = 1;
    for (size_t rank = 0; rank < count; ++rank) {
      require(number(listed[rank], "rank", kMaxVocabulary) == rank, "\"vocab\" is not in order of rank");
      const std::string bytes = decode_base64(text(listed[rank], "token_bytes")).value_or("");
      if (bytes.empty() || bytes.size() > kMaxTekkenTokenBytes) {
        fail(ErrorKind::kCorrupt, "{}: the token of rank {} is not from 1 to {} bytes in Base64", origin_, rank,
             kMaxTekkenTokenBytes);
      }
      if (bytes.size() == 1)
        tables_.bpe.byte_ids[static_cast<uint8_t>(bytes[0])] = static_cast<TokenId>(tables_.pieces.size());
      tables_.pieces.push_back(bytes);
    }
    require(std::ranges::count(tables_.bpe.byte_ids, kNoToken) == 0, "\"vocab\" lacks a token for some byte");
  }

  void find_merges(size_t first) {
    BpeTables& bpe = tables_.bpe;
    const StringTable& pieces = tables_.pieces;
    std::unordered_map<std::string_view, TokenId> ids;
    for (size_t id = first; id < pieces.size(); ++id) {
      require(ids.emplace(pieces[id], id).second, "\"vocab\" has a token twice");
      bpe.whole_word_ids.push_back(static_cast<TokenId>(id));
    }
    std::vector<std::pair<TokenId, Merge>> merges;  // Each after its left token.
    for (const TokenId id : bpe.whole_word_ids) {
      const std::string_view piece = pieces[id];
      for (size_t cut = 1; cut < piece.size(); ++cut) {
        const auto left = ids.find(piece.substr(0, cut));
        const auto right = left == ids.end() ? left : ids.find(piece.substr(cut));
        if (right != ids.end()) merges.push_back({left->second, {right->second, static_cast<uint32_t>(id), id}});
      }
      require(merges.size() <= kMaxTekkenMerges, "the tokens can be joined in too many ways");
    }
    std::ranges::sort(merges, {}, [](const auto& entry) { return std::pair(entry.first, entry.second.right); });
    for (const auto& [left, merge] : merges) {
      bpe.merge_starts.resize(left + 1, static_cast<uint32_t>(bpe.merges.size()));
      bpe.merges.push_back(merge);
    }
    bpe.merge_starts.resize(pieces.size() + 1, static_cast<uint32_t>(bpe.merges.size()));
    std::ranges::sort(bpe.whole_word_ids, {}, [&](TokenId id) { return pieces[id]; });
    for (const TokenId id : bpe.whole_word_ids) bpe.whole_words.push_back(pieces[id]);
  }

  const Node root_;
  std::string_view origin_;
  TokenizerTables tables_;
};

}  // namespace

TekkenTables read_tekken_json(std::string_view text, std::string_view origin) {
  return TekkenReader(text, origin).read();
}

}  // namespace coppice
