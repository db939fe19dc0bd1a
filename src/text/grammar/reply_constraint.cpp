#include "text/grammar/reply_constraint.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace coppice::grammar {
namespace {

// In the automaton's steps, of which a core does some 10 million a second.
constexpr int64_t kHurriedWork = 20'000;  // What the engine's thread can be asked for between two tokens.
constexpr int64_t kReplyWork = 20'000'000;
constexpr int64_t kReplyWorkPerToken = 200'000;

constexpr size_t kAutomatonBytes = 2 << 20;
constexpr size_t kAutomatonBytesPerSourceByte = 128;
constexpr size_t kSchemaBytesPerSourceByte = 40;
constexpr size_t kMaskBytes = 32 << 10;  // For 262,144 tokens.
constexpr size_t kRememberedMasks = 33;  // A tree's nodes, and the one after.

// The sizes of what a request's grammar is made from.
struct SourceBytes {
  explicit SourceBytes(const ChatRequest& request)
      : at_once(request.grammar.size() + json_text(request.schema).size()) {
    size_t longest = 0;
    in_all = at_once;
    for (const Json& tool : request.tools) {
      const Json& function = tool["function"];
      const size_t parameters = function.contains("parameters") ? json_text(function["parameters"]).size() : 0;
      at_once += 4 * function["name"].get_ref<const std::string&>().size();
      in_all += parameters;
      longest = std::max(longest, parameters);
    }
    at_once += longest;
  }

  size_t automaton_bytes() const { return kAutomatonBytes + kAutomatonBytesPerSourceByte * at_once; }

  size_t at_once;  // One tool is called at a time.
  size_t in_all;
};

class ReplyConstraint final : public TokenConstraint {
 public:
  ReplyConstraint(const Vocabulary& vocabulary, const ReplyRules& rules)
      : vocabulary_(vocabulary),
        grammar_(rules),
        automaton_(grammar_.automaton()),
        most_bytes_(SourceBytes(rules.request).automaton_bytes()) {
    const std::optional<int>& budget = rules.request.thought_budget;
    patiently([&] {
      const Expr reply = grammar_.start();
      accepted_ = within_budget({reply, budget ? grammar_.unfinished_thought() : kNothing, budget.value_or(0)});
    });
    prepare();
  }

  void accept(TokenId token) override {
    work_left_ += kReplyWorkPerToken;
    hurried_work_left_ = kHurriedWork;
    unread_.push_back(token);
    in_a_hurry([&] { catch_up(); });
  }

  bool is_over() const override { return unread_.empty() && accepted_.reply == kEmptyText; }

  bool allows(std::span<const TokenId> drafted, TokenId token) override {
    bool is_allowed = false;
    in_a_hurry([&] { is_allowed = step(after(drafted), token).reply != kNothing; });
    return is_allowed;
  }

  Forced forced(std::span<const TokenId> drafted) override {
    Forced result;
    in_a_hurry([&] { result = vocabulary_.forced(automaton_, after(drafted).reply); });
    return result;
  }

  bool is_ready(std::span<const TokenId> drafted) override {
    return in_a_hurry([&] { mask_of(after(drafted).reply); }) && (is_fresh_ || !automaton_.is_cluttered());
  }

  std::span<const uint32_t> mask(std::span<const TokenId> drafted) override {
    std::span<const uint32_t> result;
    patiently([&] { result = mask_of(after(drafted).reply); });
    return result;
  }

  void prepare() override {
    const auto make_mask = [&] { mask_of(after({}).reply); };
    if (automaton_.is_cluttered() || !attempt(work_left_, false, make_mask)) {
      std::array kept = {accepted_.reply, accepted_.thought};
      automaton_.collect(kept);
      accepted_ = {kept[0], kept[1], accepted_.thought_tokens_left};
      reach_.clear();
      for (Mask& known : masks_) known.state.reset();
      patiently(make_mask);
    }
    is_fresh_ = true;
    hurried_work_left_ = kHurriedWork;
  }

 private:
  struct Position {
    Expr reply = kNothing;    // What may follow.
    Expr thought = kNothing;  // While the thought has a budget: can end here if the reply is inside it.
    int thought_tokens_left = 0;
  };
  struct Mask {
    std::optional<Expr> state;
    std::vector<uint32_t> bits;
  };

  template <class Work>
  bool attempt(int64_t& budget, bool is_hurried, const Work& work) {
    automaton_.allow(budget, most_bytes_, is_hurried);
    bool is_done = true;
    try {
      work();
    } catch (const Automaton::OutOfWork&) {
      is_done = false;
    }
    budget = automaton_.work_left();
    return is_done;
  }

  template <class Work>
  bool in_a_hurry(const Work& work) {
    return attempt(hurried_work_left_, true, work);
  }

  template <class Work>
  void patiently(const Work& work) {
    if (attempt(work_left_, false, work)) return;
    fail(ErrorKind::kInvalidArgument, "the schema or grammar is too large, too deep or too ambiguous to follow");
  }

  Position within_budget(Position position) {
    if (position.thought_tokens_left > 0 || !automaton_.can_end(position.thought)) return position;
    return {grammar_.end_of_thought()};
  }

  // A token that shows nothing leaves the text as it is.
  Position step(const Position& position, TokenId token) {
    const std::string_view piece = vocabulary_.piece(token);
    if (piece.empty() && !automaton_.can_end(position.reply)) return {};
    const Expr reply = automaton_.next(position.reply, piece);
    if (reply == kNothing) return {};
    return within_budget(
        {reply, automaton_.next(position.thought, piece), std::max(position.thought_tokens_left - 1, 0)});
  }

  void catch_up() {
    for (; !unread_.empty(); unread_.erase(unread_.begin())) {
      accepted_ = step(accepted_, unread_.front());
      is_fresh_ = false;
    }
  }

  Position after(std::span<const TokenId> drafted) {
    catch_up();
    Position position = accepted_;
    for (const TokenId token : drafted) position = step(position, token);
    return position;
  }

  // The one used last is kept at the back. Drafts never push out that of the accepted tokens.
  std::span<const uint32_t> mask_of(Expr state) {
    auto known = std::ranges::find(masks_, state, &Mask::state);
    if (known == masks_.end()) {
      known = masks_.begin() + (masks_[0].state == accepted_.reply ? 1 : 0);
      known->state.reset();
      vocabulary_.fill_mask(automaton_, state, reach_, known->bits);
      known->state = state;
    }
    std::rotate(known, known + 1, masks_.end());
    return masks_.back().bits;
  }

  const Vocabulary& vocabulary_;
  ReplyGrammar grammar_;
  Automaton& automaton_;
  size_t most_bytes_;
  int64_t work_left_ = kReplyWork;
  int64_t hurried_work_left_ = kHurriedWork;
  Position accepted_;
  std::vector<TokenId> unread_;  // Accepted, but too much work to follow in a hurry.
  bool is_fresh_ = false;        // No token has been accepted since `prepare`.
  Vocabulary::PlainReach reach_;
  std::array<Mask, kRememberedMasks> masks_;
};

}  // namespace

bool needs_constraint(const ChatRequest& request) {
  return !request.tools.is_null() || !request.schema.is_null() || !request.grammar.empty() || request.thought_budget;
}

// An automaton's largest table is copied as it grows, and what it keeps is copied when it is collected.
size_t constraint_bytes(const ChatRequest& request) {
  if (!needs_constraint(request)) return 0;
  const SourceBytes source(request);
  return source.automaton_bytes() * 3 / 2 + kSchemaBytesPerSourceByte * source.in_all + kRememberedMasks * kMaskBytes;
}

std::unique_ptr<TokenConstraint> constrain_reply(const Vocabulary& vocabulary, const ReplyRules& rules) {
  return std::make_unique<ReplyConstraint>(vocabulary, rules);
}

}  // namespace coppice::grammar
