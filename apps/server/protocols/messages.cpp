// The replies of Anthropic's Messages.

#include "base/random_id.h"
#include "server/protocols/messages_request.h"

namespace coppice::server {
namespace {

class Message final : public Protocol {
 public:
  Message(const JsonField& body, const Log& log) : Protocol(body) {
    requests.push_back(read_messages_request(body, log));
    hides_thoughts_ = body["thinking"].given() && body["thinking"]["display"].json() == "omitted";
  }

  void start(int prompt_tokens) override {
    message_ = {{"id", "msg_" + random_id(24)}, {"type", "message"},
                {"role", "assistant"},          {"model", model},
                {"content", Json::array()},     {"stop_reason", nullptr},
                {"stop_sequence", nullptr},     {"usage", {{"input_tokens", prompt_tokens}, {"output_tokens", 0}}}};
    announce("message_start", {{"message", message_}});
  }

  void thought(std::string_view text) override {
    if (!is_open("thinking")) open({{"type", "thinking"}, {"thinking", ""}, {"signature", ""}});
    if (!hides_thoughts_) return extend("thinking", "thinking_delta", text);
    auto& signature = blocks_.back()["signature"].get_ref<std::string&>();
    signature.append(signature.empty() ? kHiddenThoughtPrefix : "").append(text);
  }

  void text(std::string_view text) override {
    if (!is_open("text")) open({{"type", "text"}, {"text", ""}});
    extend("text", "text_delta", text);
  }

  void call(const CallPiece& piece) override {
    if (!piece.id.empty())
      open({{"type", "tool_use"}, {"id", piece.id}, {"name", piece.name}, {"input", Json::object()}});
    if (!piece.arguments.empty()) announce_delta({{"type", "input_json_delta"}, {"partial_json", piece.arguments}});
  }

  void end_choice(const ChatTurn& turn) override {
    close();
    const Reply& reply = turn.reply;
    auto next_call = turn.calls.begin();
    for (Json& block : blocks_) {
      if (block["type"] == "tool_use") {
        const ToolCall& call = *next_call++;
        if (!is_whole(call)) continue;  // Half a call must not pass for a whole one.
        block["input"] = raw_json(call.arguments);
      }
      message_["content"].push_back(std::move(block));
    }
    const std::string_view reason = stop_reason(turn);
    const Json ending = {{"stop_reason", reason},
                         {"stop_sequence", reason == "stop_sequence" ? Json(reply.stop_string) : Json()}};
    message_.update(ending);
    message_["usage"] = {{"input_tokens", turn.prompt_tokens - reply.cached_tokens},
                         {"cache_read_input_tokens", reply.cached_tokens},
                         {"cache_creation_input_tokens", 0},
                         {"output_tokens", turn.reply_tokens},
                         {"output_tokens_details", {{"thinking_tokens", reply.thought_tokens}}}};
    announce("message_delta", {{"delta", ending}, {"usage", message_["usage"]}});
  }

  Json finish() override {
    announce("message_stop", Json::object());
    return std::move(message_);
  }

  void keep_alive() override { announce("ping", Json::object()); }
  void report(const Failure& failure) override { emit("error", failure.for_anthropic()); }

 private:
  const char* stop_reason(const ChatTurn& turn) const {
    const Reply& reply = turn.reply;
    if (reply.finish_reason == FinishReason::kContentFilter || !turn.refusal.empty()) return "refusal";
    const bool filled_window = reply.finish_reason == FinishReason::kLength && tokenizer != nullptr &&
                               turn.reply_tokens != requests.front().max_tokens;
    if (filled_window) return "model_context_window_exceeded";
    if (was_cut_off(turn)) return "max_tokens";  // The reason by which clients know that a call may be half made.
    if (!turn.calls.empty()) return "tool_use";
    return reply.stop_string.empty() ? "end_turn" : "stop_sequence";
  }

  void announce(const char* type, const Json& fields) {
    if (!streams) return;
    Json event = {{"type", type}};
    event.update(fields);
    emit(type, event);
  }

  bool is_open(const char* type) const { return !blocks_.empty() && blocks_.back()["type"] == type; }

  void open(Json block) {
    close();
    announce("content_block_start", {{"index", blocks_.size()}, {"content_block", block}});
    blocks_.push_back(std::move(block));
  }

  void close() {
    if (hides_thoughts_ && is_open("thinking")) {
      announce_delta({{"type", "signature_delta"}, {"signature", blocks_.back()["signature"]}});
    }
    if (!blocks_.empty()) announce("content_block_stop", {{"index", blocks_.size() - 1}});
  }

  void announce_delta(const Json& delta) {
    announce("content_block_delta", {{"index", blocks_.size() - 1}, {"delta", delta}});
  }

  void extend(const char* key, const char* type, std::string_view text) {
    blocks_.back()[key].get_ref<std::string&>() += text;
    announce_delta({{"type", type}, {key, text}});
  }

  bool hides_thoughts_ = false;
  Json message_;
  Json::array_t blocks_;
};

}  // namespace

std::unique_ptr<Protocol> read_message(const Json& body, const Log& log) {
  return std::make_unique<Message>(JsonField(body, ""), log);
}

}  // namespace coppice::server
