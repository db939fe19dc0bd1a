#include "server/protocols/protocol.h"

#include "text/tokenizer.h"

namespace coppice::server {

Json Protocol::logprobs_of(const ReplyToken& token) const {
  const auto entry = [&](TokenId id, float logprob) {
    const std::string_view piece = tokenizer->piece(id);
    return Json{{"token", piece},
                {"logprob", std::max(logprob, -9999.0F)},
                {"bytes", std::vector<uint8_t>(piece.begin(), piece.end())}};
  };
  Json json = entry(token.id, token.logprob);
  Json& likeliest = json["top_logprobs"] = Json::array();
  for (const auto [id, logprob] : token.likeliest) likeliest.push_back(entry(id, logprob));
  return json;
}

Json shared_chat_fields(const Json& body) {
  Json chat = Json::object();
  for (const char* key :
       {"temperature", "top_p", "top_k", "min_p", "seed", "stop", "repetition_penalty", "presence_penalty",
        "frequency_penalty", "logit_bias", "ignore_eos", "chat_template_kwargs", "parallel_tool_calls"}) {
    if (body.contains(key)) chat[key] = body[key];
  }
  return chat;
}

}  // namespace coppice::server
