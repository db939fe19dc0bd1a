#include "server/protocols/protocol.h"

#include <algorithm>

namespace coppice::server {

Json shared_chat_fields(const Json& body) {
  Json chat = Json::object();
  const auto take = [&](const char* key) {
    if (body.contains(key)) chat[key] = body[key];
  };
  visit_sampling_fields([&](const SamplingField& field) { take(field.name); });
  for (const char* key : {"dry_sequence_breakers", "samplers", "seed", "stop", "logit_bias", "ignore_eos",
                          "chat_template_kwargs", "parallel_tool_calls"}) {
    take(key);
  }
  return chat;
}

void continue_by_default(ChatRequest& request) {
  request.continues_reply = ends_with_begun_reply(request) && request.messages.back()["content"] != "";
  request.continuing_was_asked = false;
}

Json timings_of(const ChatTurn& turn) {
  const Reply& reply = turn.reply;
  const int read = turn.prompt_tokens - reply.cached_tokens;
  const auto rate = [](int tokens, double seconds) { return seconds > 0 ? tokens / seconds : 0; };
  const auto pace = [](int tokens, double seconds) { return tokens > 0 ? 1000 * seconds / tokens : 0; };
  const int decoded = std::max(turn.reply_tokens - 1, 0);
  return {{"cache_n", reply.cached_tokens},
          {"prompt_n", read},
          {"prompt_ms", 1000 * reply.prefill_seconds},
          {"prompt_per_token_ms", pace(read, reply.prefill_seconds)},
          {"prompt_per_second", rate(read, reply.prefill_seconds)},
          {"predicted_n", turn.reply_tokens},
          {"predicted_ms", 1000 * reply.decode_seconds},
          {"predicted_per_token_ms", pace(decoded, reply.decode_seconds)},
          {"predicted_per_second", rate(decoded, reply.decode_seconds)},
          {"draft_n", reply.drafted_tokens},
          {"draft_n_accepted", reply.accepted_tokens},
          {"target_passes", reply.target_passes}};
}

bool is_whole(const ToolCall& call) { return call.complete && is_json_object(call.arguments); }

bool was_cut_off(const ChatTurn& turn) {
  return turn.reply.finish_reason == FinishReason::kLength || !std::ranges::all_of(turn.calls, is_whole);
}

bool is_json_object(std::string_view text) {
  return Json::accept(text) && text[text.find_first_not_of(" \t\r\n")] == '{';
}

}  // namespace coppice::server
