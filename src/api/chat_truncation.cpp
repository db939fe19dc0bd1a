#include "api/chat_truncation.h"

#include <algorithm>
#include <utility>

namespace coppice {

ChatRequest truncated_to_fit(ChatRequest request, ChatModel& model, int context) {
  request.may_truncate = false;
  const int reply_room = std::max(1, std::min(request.max_tokens.value_or(context), context / 4));
  const auto fits = [&] { return model.count_tokens(request) + reply_room <= context; };
  if (fits()) return request;

  const Json all = std::exchange(request.messages, {});
  const ptrdiff_t instructions = all.front()["role"] == "system" ? 1 : 0;
  std::vector<ptrdiff_t> starts = {instructions};  // Where the rest may start.
  for (ptrdiff_t index = instructions + 1; index < std::ssize(all); ++index) {
    if (all[index]["role"] == "user" || all[index]["role"] == "assistant") starts.push_back(index);
  }
  const auto keep_from = [&](ptrdiff_t start) {
    request.messages = Json::array_t(all.begin(), all.begin() + instructions);
    request.messages.insert(request.messages.end(), all.begin() + start, all.end());
  };
  keep_from(*std::partition_point(starts.begin(), starts.end() - 1, [&](ptrdiff_t start) {
    keep_from(start);
    return !fits();
  }));
  return request;
}

}  // namespace coppice
