#include "api/prompt_scores.h"

#include <algorithm>

namespace coppice {
namespace {

// Allows only these tokens, in order. They are drafted, so each pass scores many.
class Dictation final : public TokenConstraint {
 public:
  Dictation(std::span<const TokenId> tokens, int vocab) : rest_(tokens), mask_((vocab + 31) / 32) {}

  void accept(TokenId /*token*/) override { rest_ = rest_.subspan(1); }
  bool is_over() const override { return rest_.empty(); }

  bool allows(std::span<const TokenId> drafted, TokenId token) override { return forced(drafted).token == token; }
  Forced forced(std::span<const TokenId> drafted) override {
    return drafted.size() < rest_.size() ? Forced{rest_[drafted.size()], true} : Forced{};
  }

  bool is_ready(std::span<const TokenId> /*drafted*/) override { return true; }
  std::span<const uint32_t> mask(std::span<const TokenId> drafted) override {
    if (drafted.size() >= rest_.size()) return {};
    mask_[allowed_ / 32] = 0;
    allowed_ = rest_[drafted.size()];
    mask_[allowed_ / 32] = 1U << allowed_ % 32;
    return mask_;
  }
  void prepare() override {}

 private:
  std::span<const TokenId> rest_;
  std::vector<uint32_t> mask_;
  TokenId allowed_ = 0;
};

}  // namespace

std::vector<ReplyToken> score_prompt(Engine& engine, const Request& request) {
  const std::span<const TokenId> prompt = request.prompt;
  const auto is_known = [&](TokenId token) { return token >= 0 && token < engine.vocab(); };
  if (prompt.empty() || std::ssize(prompt) >= engine.context() || !std::ranges::all_of(prompt, is_known)) return {};
  std::vector<ReplyToken> scored = {{.id = prompt.front()}};
  if (prompt.size() == 1) return scored;
  Request dictated;
  dictated.prompt = {prompt.front()};
  dictated.constraint = std::make_shared<Dictation>(prompt.subspan(1), engine.vocab());
  dictated.max_tokens = static_cast<int>(prompt.size()) - 1;
  dictated.sampling.temperature = 0;
  dictated.ignore_stop_ids = true;
  dictated.logprobs = request.logprobs;
  dictated.callbacks.on_token = [&](const ReplyToken& token) { scored.push_back(token); };
  dictated.callbacks.cancelled = request.callbacks.cancelled;
  engine.generate(dictated);
  return scored;
}

}  // namespace coppice
