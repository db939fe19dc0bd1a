#include "api/chat_truncation.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "engine/engine.h"

namespace coppice {
namespace {

bool leaves_room_for_reply(const ChatRequest& request, int prompt_tokens, int context) {
  return prompt_tokens + std::max(1, std::min(request.max_tokens.value_or(context), context / 4)) <= context;
}

// Gives a request its opening instructions and the messages from a chosen turn on.
class TurnCutter {
 public:
  TurnCutter(ChatRequest& request, bool may_start_with_assistant)
      : request_(request),
        all_(std::exchange(request.messages, {})),
        starts_{all_.front()["role"] == "system" ? 1 : 0} {
    for (ptrdiff_t index = starts_.front() + 1; index < std::ssize(all_); ++index) {
      const Json& role = all_[index]["role"];
      if (role == "user" || (may_start_with_assistant && role == "assistant")) starts_.push_back(index);
    }
  }

  size_t turns() const { return starts_.size(); }

  // Returns the number of messages that are dropped.
  int keep_from(size_t turn) {
    request_.messages = Json::array_t(all_.begin(), all_.begin() + starts_.front());
    request_.messages.insert(request_.messages.end(), all_.begin() + starts_[turn], all_.end());
    return static_cast<int>(starts_[turn] - starts_.front());
  }

  // The last turn if none does.
  size_t first_turn_that_fits(ChatModel& model, int context) {
    const auto is_too_early = [&](const ptrdiff_t& start) {
      keep_from(&start - starts_.data());
      return !leaves_room_for_reply(request_, model.count_tokens(request_), context);
    };
    return std::partition_point(starts_.begin(), starts_.end() - 1, is_too_early) - starts_.begin();
  }

 private:
  ChatRequest& request_;
  const Json all_;
  std::vector<ptrdiff_t> starts_;  // Of the turns.
};

}  // namespace

ChatRequest truncated_to_fit(ChatRequest request, ChatModel& model, int context) {
  request.may_truncate = false;
  if (leaves_room_for_reply(request, model.count_tokens(request), context)) return request;
  TurnCutter cutter(request, true);
  cutter.keep_from(cutter.first_turn_that_fits(model, context));
  return request;
}

WindowUse drop_old_turns(ChatRequest& request, ChatModel& model) {
  if (model.engine() == nullptr) return {};
  const int context = model.engine()->context();
  if (const int tokens = model.count_tokens(request); leaves_room_for_reply(request, tokens, context))
    return {0, tokens, context};
  TurnCutter cutter(request, false);
  const size_t first = cutter.first_turn_that_fits(model, context);
  // Rounding up to a power of two gives the same turn again as the chat grows, and costs at most half of what fits.
  const size_t step = std::bit_floor(std::max<size_t>((cutter.turns() - first) / 2, 1));
  const int dropped = cutter.keep_from((first + step - 1) / step * step);
  return {dropped, model.count_tokens(request), context};
}

}  // namespace coppice
