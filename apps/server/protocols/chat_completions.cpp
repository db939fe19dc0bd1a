// OpenAI's Chat Completions.

#include <utility>

#include "server/protocols/answer_logprobs.h"
#include "server/protocols/choices.h"
#include "text/chat_messages.h"

namespace coppice::server {
namespace {

class ChatCompletion final : public Choices {
 public:
  explicit ChatCompletion(const JsonField& body)
      : Choices(body, "chatcmpl-", "chat.completion", "chat.completion.chunk"),
        traces_(body["trace_drafts"].json() == true),
        uses_functions_(body["functions"].given() && !body["tools"].given()) {
    requests.push_back(parse_chat_request(body.json(), "", UnknownFields::kIgnore));
    if (!body["continue_final_message"].given() && !body["add_generation_prompt"].given())
      continue_by_default(requests.front());
    if (!uses_functions_) return;
    requests.front().parallel_calls = false;
    reason_for_calls_ = "function_call";
  }

  void start(int /*prompt_tokens*/) override {
    answer_logprobs_ = {};
    emit_delta({{"role", "assistant"}, {"content", nullptr}});
  }

  void token(const ReplyToken& token) override {
    if (request().logprobs) answer_logprobs_.add_token(*tokenizer, token);
    if (traces_) drafted_.push_back(token.drafted);
  }

  void thought(std::string_view text) override { emit_delta({{"reasoning_content", text}}); }
  void refusal(std::string_view reason) override { emit_delta({{"refusal", reason}}); }

  void text(std::string_view text) override {
    for (Json& entry : answer_logprobs_.take(text)) logprobs_.push_back(std::move(entry));
    emit_delta({{"content", text}});
  }

  void call(const CallPiece& piece) override {
    answer_logprobs_.note_call();
    Json call = piece.id.empty() ? Json{{"function", {{"arguments", piece.arguments}}}}
                                 : make_call(piece.id, piece.name, piece.arguments);
    call["index"] = piece.index;
    if (!uses_functions_) return emit_delta({{"tool_calls", Json::array({std::move(call)})}});
    if (piece.index == 0) emit_delta({{"function_call", std::move(call["function"])}});
  }

  void end_choice(const ChatTurn& turn) override {
    Json message = make_message("assistant", turn.reply.text);
    if (turn.reply.text.empty() && (!turn.calls.empty() || !turn.refusal.empty())) message["content"] = nullptr;
    if (!turn.refusal.empty()) message["refusal"] = turn.refusal;
    if (!turn.reply.thought.empty()) message["reasoning_content"] = turn.reply.thought;
    for (const ToolCall& call : turn.calls) {
      Json written = make_call(call.id, call.name, call.arguments);
      if (uses_functions_) {
        message.emplace("function_call", std::move(written["function"]));
      } else {
        message["tool_calls"].push_back(std::move(written));
      }
    }
    Json whole = {{"index", nullptr}, {"message", std::move(message)}, {"finish_reason", nullptr}};
    whole["logprobs"] = take_logprobs();
    add_choice(turn, std::move(whole), {{"delta", Json::object()}, {"logprobs", nullptr}}, take_trace());
  }

 private:
  Json take_logprobs() {
    if (!request().logprobs) return nullptr;
    return {{"content", std::exchange(logprobs_, {})}, {"refusal", nullptr}};
  }

  Json take_trace() { return traces_ ? Json{{"drafted", std::exchange(drafted_, {})}} : Json::object(); }

  void emit_delta(Json delta) {
    if (streams) emit_choice({{"delta", std::move(delta)}, {"logprobs", take_logprobs()}}, take_trace());
  }

  bool traces_;
  bool uses_functions_;        // The older form of tools, whose reply has one call and no id.
  std::vector<bool> drafted_;  // For each token since the last chunk.
  AnswerLogprobs answer_logprobs_;
  Json::array_t logprobs_;  // Not yet sent.
};

}  // namespace

std::unique_ptr<Protocol> read_chat_completion(const Json& body, const Log& /*log*/) {
  return std::make_unique<ChatCompletion>(JsonField(body, ""));
}

}  // namespace coppice::server
