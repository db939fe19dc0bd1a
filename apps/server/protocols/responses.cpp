// The replies of OpenAI's Responses API.

#include "base/random_id.h"
#include "server/protocols/responses_request.h"

namespace coppice::server {
namespace {

class ResponseStream final : public Protocol {
 public:
  ResponseStream(const JsonField& body, const Log& log) : Protocol(body) {
    ResponsesRequest request = read_responses_request(body, log);
    requests.push_back(std::move(request.chat));
    tools_ = std::move(request.tools);
    response_ = {{"id", "resp_" + random_id(24)},
                 {"object", "response"},
                 {"created_at", created_},
                 {"status", "in_progress"},
                 {"error", nullptr},
                 {"incomplete_details", nullptr},
                 {"output", Json::array()},
                 {"store", false},
                 {"parallel_tool_calls", requests.front().parallel_calls},
                 {"tool_choice", "auto"},
                 {"tools", Json::array()}};
    for (const char* key : {"instructions", "max_output_tokens", "metadata", "reasoning", "temperature", "text",
                            "tool_choice", "tools", "top_p"}) {
      if (body[key].given()) response_[key] = body[key].json();
    }
  }

  void start(int /*prompt_tokens*/) override {
    response_["model"] = model;
    announce("created", {{"response", response_}});
    announce("in_progress", {{"response", response_}});
  }

  void token(const ReplyToken& token) override {
    if (requests.front().logprobs) new_logprobs_.push_back(logprobs_of(token));
  }

  void thought(std::string_view text) override {
    if (!is_open("reasoning")) {
      open("rs_", {{"type", "reasoning"}, {"summary", Json::array()}, {"content", Json::array()}});
      open_part({{"type", "reasoning_text"}, {"text", ""}});
    }
    new_logprobs_.clear();
    item_["content"][0]["text"].get_ref<std::string&>() += text;
    announce_in_item("reasoning_text.delta", {{"content_index", 0}, {"delta", text}});
  }

  void text(std::string_view text) override {
    if (!is_open("message")) {
      open("msg_", {{"type", "message"}, {"role", "assistant"}, {"content", Json::array()}});
      open_part({{"type", "output_text"}, {"text", ""}, {"annotations", Json::array()}, {"logprobs", Json::array()}});
    }
    Json& part = item_["content"][0];
    part["text"].get_ref<std::string&>() += text;
    for (const Json& entry : new_logprobs_) part["logprobs"].push_back(entry);
    announce_in_item("output_text.delta",
                     {{"content_index", 0}, {"delta", text}, {"logprobs", std::exchange(new_logprobs_, {})}});
  }

  void call(const CallPiece& piece) override {
    if (!piece.id.empty()) {
      const auto found = std::ranges::find(tools_, piece.name, &DeclaredTool::model_name);
      const DeclaredTool tool = found != tools_.end() ? *found : DeclaredTool{"", std::string(piece.name), ""};
      Json item = {{"type", tool.takes_text ? "custom_tool_call" : "function_call"},
                   {"call_id", piece.id},
                   {"name", tool.name},
                   {tool.takes_text ? "input" : "arguments", ""}};
      if (!tool.group.empty()) item["namespace"] = tool.group;
      open("fc_", std::move(item));
    }
    if (piece.arguments.empty()) return;
    item_[is_open("function_call") ? "arguments" : "input"].get_ref<std::string&>() += piece.arguments;
    if (is_open("function_call")) announce_in_item("function_call_arguments.delta", {{"delta", piece.arguments}});
  }

  void end_choice(const ChatTurn& turn) override {
    const bool cut = turn.reply.finish_reason == FinishReason::kLength;
    close(cut ? "incomplete" : "completed");
    response_["status"] = cut ? "incomplete" : "completed";
    if (cut) response_["incomplete_details"] = {{"reason", "max_output_tokens"}};
    response_["usage"] = {
        {"input_tokens", turn.prompt_tokens},
        {"input_tokens_details", {{"cached_tokens", turn.reply.cached_tokens}, {"cache_write_tokens", 0}}},
        {"output_tokens", turn.reply_tokens},
        {"output_tokens_details", {{"reasoning_tokens", turn.reply.thought_tokens}}},
        {"total_tokens", turn.prompt_tokens + turn.reply_tokens}};
  }

  Json finish() override {
    announce(response_["status"].get<std::string>(), {{"response", response_}});
    return response_;
  }

  // Codex's idle timer counts events, not comments.
  void keep_alive() override {
    Protocol::keep_alive();
    announce("in_progress", {{"response",
                              {{"id", response_["id"]},
                               {"object", "response"},
                               {"created_at", created_},
                               {"model", model},
                               {"status", "in_progress"},
                               {"output", Json::array()},
                               {"tools", Json::array()},
                               {"tool_choice", response_["tool_choice"]},
                               {"parallel_tool_calls", response_["parallel_tool_calls"]}}}});
  }

  void report(const Failure& failure) override {
    response_["status"] = "failed";
    response_["error"] = {{"code", "server_error"}, {"message", failure.message}};
    announce("failed", {{"response", response_}});
  }

 private:
  void announce(const std::string& what, const Json& fields) {
    if (!streams) return;
    Json event = {{"type", "response." + what}, {"sequence_number", sequence_++}};
    event.update(fields);
    emit("response." + what, event);
  }

  void announce_in_item(const std::string& what, Json fields) {
    fields.update({{"item_id", item_["id"]}, {"output_index", response_["output"].size()}});
    announce(what, fields);
  }

  bool is_open(const char* type) const { return !item_.is_null() && item_["type"] == type; }

  void open(const char* id_prefix, Json item) {
    close("completed");
    item_ = std::move(item);
    item_.update({{"id", id_prefix + random_id(24)}, {"status", "in_progress"}});
    announce("output_item.added", {{"output_index", response_["output"].size()}, {"item", item_}});
  }

  void open_part(Json part) {
    announce_in_item("content_part.added", {{"content_index", 0}, {"part", part}});
    item_["content"].push_back(std::move(part));
  }

  void close(const char* status) {
    if (item_.is_null()) return;
    if (is_open("function_call")) {
      announce_in_item("function_call_arguments.done", {{"name", item_["name"]}, {"arguments", item_["arguments"]}});
    } else if (is_open("custom_tool_call")) {
      const Json arguments = Json::parse(item_["input"].get<std::string>(), nullptr, false);
      if (arguments.contains("input") && arguments["input"].is_string()) item_["input"] = arguments["input"];
      announce_in_item("custom_tool_call_input.delta", {{"delta", item_["input"]}});
      announce_in_item("custom_tool_call_input.done", {{"input", item_["input"]}});
    } else {
      const Json part = item_["content"][0];
      Json done = {{"content_index", 0}, {"text", part["text"]}};
      if (part.contains("logprobs")) done["logprobs"] = part["logprobs"];
      announce_in_item(part["type"].get<std::string>() + ".done", std::move(done));
      announce_in_item("content_part.done", {{"content_index", 0}, {"part", part}});
    }
    item_["status"] = status;
    announce("output_item.done", {{"output_index", response_["output"].size()}, {"item", item_}});
    response_["output"].push_back(std::exchange(item_, nullptr));
  }

  std::vector<DeclaredTool> tools_;
  Json response_;
  Json item_;  // The one in progress.
  Json::array_t new_logprobs_;
  int sequence_ = 0;
};

}  // namespace

std::unique_ptr<Protocol> read_response(const Json& body, const Log& log) {
  return std::make_unique<ResponseStream>(JsonField(body, ""), log);
}

}  // namespace coppice::server
