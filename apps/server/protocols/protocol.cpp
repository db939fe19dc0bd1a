#include "server/protocols/protocol.h"

#include <algorithm>

namespace coppice::server {

Json shared_chat_fields(const Json& body) {
  Json chat = Json::object();
  for (const char* key :
       {"temperature", "top_p", "top_k", "min_p", "seed", "stop", "repetition_penalty", "presence_penalty",
        "frequency_penalty", "logit_bias", "ignore_eos", "chat_template_kwargs", "parallel_tool_calls"}) {
    if (body.contains(key)) chat[key] = body[key];
  }
  return chat;
}

bool is_whole(const ToolCall& call) { return call.complete && is_json_object(call.arguments); }

bool was_cut_off(const ChatTurn& turn) {
  return turn.reply.finish_reason == FinishReason::kLength || !std::ranges::all_of(turn.calls, is_whole);
}

bool is_json_object(std::string_view text) {
  return Json::accept(text) && text[text.find_first_not_of(" \t\r\n")] == '{';
}

}  // namespace coppice::server
