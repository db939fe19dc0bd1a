#include "text/grammar/grammars.h"

#include <xgrammar/xgrammar.h>

#include <bit>
#include <list>
#include <mutex>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/hash.h"

namespace coppice {
namespace {

constexpr size_t kRememberedGrammars = 8;
constexpr int64_t kGrammarCacheBytes = 16 << 20;
constexpr int kDeepestGrammar = 500;       // XGrammar's own limit would overflow a thread's stack.
constexpr size_t kRememberedMasks = 64;    // Drafting and the walk ask about the same nodes.
constexpr int kMostTokensIfForced = 1024;  // With more allowed, no text is forced, and looking for it is slow.

class GrammarConstraint final : public TokenConstraint {
 public:
  explicit GrammarConstraint(const xgrammar::CompiledGrammar& grammar)
      : matcher_(grammar), vocabulary_(grammar.GetTokenizerInfo()) {}

  void accept(TokenId token) override {
    if (!go_to({&token, 1}) && !matcher_.IsTerminated()) {
      fail(ErrorKind::kInvalidArgument, "the grammar has no way to go on with this model's tokens");
    }
    drafted_.clear();
    key_ = hash_append(key_, token);
  }

  Next after(std::span<const TokenId> drafted) override { return look_up(drafted).next; }
  bool is_over() override { return look_up({}).is_over; }

 private:
  struct Known {
    uint64_t key = 0;
    std::vector<uint32_t> mask;
    Next next;
    bool is_over = false;
  };

  bool go_to(std::span<const TokenId> drafted) {
    const size_t shared = std::ranges::mismatch(drafted_, drafted).in1 - drafted_.begin();
    if (shared < drafted_.size()) matcher_.Rollback(static_cast<int>(drafted_.size() - shared));
    drafted_.resize(shared);
    for (const TokenId token : drafted.subspan(shared)) {
      if (matcher_.IsTerminated() || !matcher_.AcceptToken(token)) return false;
      drafted_.push_back(token);
    }
    return true;
  }

  const Known& look_up(std::span<const TokenId> drafted) {
    uint64_t key = key_;
    for (const TokenId token : drafted) key = hash_append(key, token);
    if (const auto found = std::ranges::find(known_, key, &Known::key); found != known_.end()) return *found;
    Known& known = known_[next_known_++ % known_.size()];
    known.key = key;
    known.next = {};
    known.is_over = !go_to(drafted) || matcher_.IsTerminated();
    if (!known.is_over) fill(known);
    return known;
  }

  void fill(Known& known) {
    int64_t words = xgrammar::GetBitmaskSize(vocabulary_.GetVocabSize());
    known.mask.resize(words);
    DLTensor tensor{known.mask.data(), {kDLCPU, 0}, 1, xgrammar::GetBitmaskDLType(), &words, nullptr, 0};
    matcher_.FillNextTokenBitmask(&tensor);
    known.next.mask = known.mask;
    int allowed = 0;
    for (size_t word = 0; word < known.mask.size() && allowed <= kMostTokensIfForced; ++word) {
      allowed += std::popcount(known.mask[word]);
    }
    if (allowed > kMostTokensIfForced) return;
    for (const TokenId stop : vocabulary_.GetStopTokenIds()) allowed -= known.next.allows(stop) ? 1 : 0;
    known.is_over = allowed == 0;
    if (!known.is_over) find_forced(known.next);
  }

  void find_forced(Next& next) {
    const std::string forced = matcher_.FindJumpForwardString();
    if (forced.empty()) return;
    const std::vector<std::string>& pieces = vocabulary_.GetDecodedVocab();
    size_t longest = 0;
    next.forced_for_sure = true;
    for (size_t word = 0; word < next.mask.size(); ++word) {
      for (uint32_t bits = next.mask[word]; bits != 0; bits &= bits - 1) {
        const size_t token = 32 * word + std::countr_zero(bits);
        if (token >= pieces.size()) break;
        if (pieces[token].size() > forced.size()) next.forced_for_sure = false;
        if (pieces[token].size() <= longest || !forced.starts_with(pieces[token])) continue;
        longest = pieces[token].size();
        next.forced = static_cast<TokenId>(token);
      }
    }
  }

  xgrammar::GrammarMatcher matcher_;
  xgrammar::TokenizerInfo vocabulary_;
  uint64_t key_ = 1;              // Of the accepted tokens.
  std::vector<TokenId> drafted_;  // What the matcher has taken beyond them.
  std::array<Known, kRememberedMasks> known_;
  size_t next_known_ = 0;
};

void expand_spaced_json(Json& format) {
  if (format.is_object() && format.value("type", Json()) == "spaced_json") {
    const auto grammar =
        xgrammar::Grammar::FromJSONSchema(format["json_schema"].dump(), false, std::nullopt, {{", ", ": "}});
    std::string rules = grammar.ToString();
    // XGrammar lets a token run past a string only into JSON's punctuation, but in Python a bracket may follow.
    constexpr std::string_view kAfterString = R"((=([ \n\r\t]* [,})";
    if (const size_t at = rules.find(kAfterString); at != std::string::npos)
      rules.insert(at + kAfterString.size(), ")");
    format = {{"type", "grammar"}, {"grammar", std::move(rules)}};
  } else if (format.is_structured() && !format.contains("json_schema")) {
    for (Json& part : format) expand_spaced_json(part);
  }
}

// XGrammar starts with the time and a place in its source.
std::string_view without_source_place(std::string_view message) {
  const size_t place = std::min(message.find(".cc:"), message.find(".h:"));
  if (message.starts_with('[') && place != std::string_view::npos) message.remove_prefix(message.find(' ', place) + 1);
  return message.substr(0, std::min<size_t>(message.find('\n'), 400));
}

}  // namespace

struct Grammars::Parts {
  explicit Parts(const xgrammar::TokenizerInfo& vocabulary) : compiler(vocabulary, 1, true, kGrammarCacheBytes, true) {}

  std::mutex mutex;
  xgrammar::GrammarCompiler compiler;  // It works out each state's mask when a reply first gets there.
  std::list<std::pair<Json, xgrammar::CompiledGrammar>> recent;
};

Grammars::Grammars(const std::vector<std::string>& pieces, std::vector<TokenId> stop_ids)
    : parts_(std::make_unique<Parts>(
          xgrammar::TokenizerInfo(pieces, xgrammar::VocabType::RAW, std::nullopt, std::move(stop_ids)))) {
  xgrammar::SetMaxRecursionDepth(kDeepestGrammar);
}

Grammars::~Grammars() = default;

std::shared_ptr<TokenConstraint> Grammars::constrain(const Json& format) {
  const std::lock_guard lock(parts_->mutex);
  auto& recent = parts_->recent;
  const auto found = std::ranges::find_if(recent, [&](const auto& entry) { return entry.first == format; });
  try {
    if (found != recent.end()) {
      recent.splice(recent.begin(), recent, found);
    } else {
      Json tag = {{"type", "structural_tag"}, {"format", format}};
      expand_spaced_json(tag["format"]);
      recent.emplace_front(format, parts_->compiler.CompileStructuralTag(tag.dump()));
      if (recent.size() > kRememberedGrammars) recent.pop_back();
    }
    return std::make_shared<GrammarConstraint>(recent.front().second);
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    fail(ErrorKind::kInvalidArgument, "the schema or grammar cannot be used: {}", without_source_place(error.what()));
  }
}

}  // namespace coppice
