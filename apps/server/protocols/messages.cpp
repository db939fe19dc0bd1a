// Anthropic's Messages.

#include <fmt/core.h>

#include "base/random_id.h"
#include "server/protocols/protocol.h"
#include "text/chat_messages.h"

namespace coppice::server {
namespace {

// Claude Code puts this first. It changes with each request, and so would defeat the prefix cache.
constexpr std::string_view kBillingLine = "x-anthropic-billing-header:";

void add_block_text(const JsonField& content, Json& message) {
  if (!content.given()) return;
  const auto add = [&](std::string_view text) {
    if (message["role"] == "system" && text.starts_with(kBillingLine)) {
      text.remove_prefix(std::min(text.find_first_not_of('\n', text.find('\n')), text.size()));
    }
    append_paragraph(message, text);
  };
  if (content.json().is_string()) return add(content.string());
  for (const JsonField& block : content.json().is_object() ? std::vector{content} : content.list()) {
    const std::string& type = block["type"].string();
    if (type != "text" && type != "tool_reference") block.unsupported(fmt::format("content of type '{:.40}'", type));
    add(block[type == "text" ? "text" : "tool_name"].string());
  }
}

void add_turn(const JsonField& turn, Json& messages) {
  const std::string& role = turn["role"].string();
  if (role != "user" && role != "assistant" && role != "system") turn["role"].expected("user, assistant or system");
  Json message = make_message(role, "");
  if (turn["content"].json().is_string()) {
    add_block_text(turn["content"], message);
    return messages.push_back(std::move(message));
  }
  bool has_results = false;
  for (const JsonField& block : turn["content"].list()) {
    const std::string& type = block["type"].string();
    if (type == "tool_result") {
      Json result = make_message("tool", "");
      result["tool_call_id"] = block["tool_use_id"].string();
      add_block_text(block["content"], result);
      messages.push_back(std::move(result));
      has_results = true;
    } else if (type == "tool_use") {
      message["tool_calls"].push_back(make_call(block["id"].string(), block["name"].string(),
                                                block["input"].given() ? json_text(block["input"].json()) : ""));
    } else if (type == "thinking") {
      message["reasoning_content"] = message.value("reasoning_content", "") + block["thinking"].string();
    } else if (type != "redacted_thinking") {
      add_block_text(block, message);
    }
  }
  if (!has_results || message != make_message(role, "")) messages.push_back(std::move(message));
}

void add_anthropic_tools(const JsonField& body, const Log& log, Json& chat) {
  for (const JsonField& tool : body["tools"].given() ? body["tools"].list() : std::vector<JsonField>()) {
    if (tool["type"].given() && tool["type"].json() != "custom") {
      log(fmt::format("skipped a tool of type {:.40}, which only its maker's service has", tool["type"].string()));
      continue;
    }
    Json function = {{"name", tool["name"].string()}};
    if (tool["description"].given()) function["description"] = tool["description"].string();
    if (tool["input_schema"].given()) function["parameters"] = tool["input_schema"].object();
    if (tool["strict"].given()) function["strict"] = tool["strict"].boolean();
    chat["tools"].push_back(std::move(function));
  }
  const JsonField choice = body["tool_choice"];
  if (!choice.given()) return;
  const std::string& type = choice["type"].string();
  chat["tool_choice"] =
      type == "tool" ? Json{{"name", choice["name"].string()}} : Json(type == "any" ? "required" : type);
  chat["parallel_tool_calls"] = choice["disable_parallel_tool_use"].json() != true;
}

ChatRequest chat_of_messages(const JsonField& body, const Log& log) {
  Json chat = shared_chat_fields(body.json());
  Json messages = Json::array();
  Json system = make_message("system", "");
  add_block_text(body["system"], system);
  if (system != make_message("system", "")) messages.push_back(std::move(system));
  const std::vector<JsonField> turns = body["messages"].list();
  if (turns.empty()) body["messages"].invalid("there must be at least one message");
  for (const JsonField& turn : turns) add_turn(turn, messages);
  chat["continue_final_message"] =
      messages.size() > 1 && messages.back()["role"] == "assistant" && !messages.back().contains("tool_calls");
  chat["messages"] = std::move(messages);
  chat["max_tokens"] = body["max_tokens"].json();
  if (body["stop_sequences"].given()) chat["stop"] = body["stop_sequences"].json();
  add_anthropic_tools(body, log, chat);
  if (!body["mcp_servers"].json().empty()) body["mcp_servers"].unsupported("this field");

  const JsonField format = body["output_config"].given() ? body["output_config"]["format"] : body["output_format"];
  if (format.given()) chat["json_schema"] = format["schema"].object();
  if (body["thinking"].given()) chat["thinking_token_budget"] = body["thinking"]["budget_tokens"].json();
  ChatRequest request = parse_chat_request(chat, "", UnknownFields::kIgnore);
  request.template_variables.emplace("enable_thinking",
                                     body["thinking"].given() && body["thinking"]["type"].string() != "disabled");
  return request;
}

class Message final : public Protocol {
 public:
  Message(const JsonField& body, const Log& log) : Protocol(body) { requests.push_back(chat_of_messages(body, log)); }

  void start(int prompt_tokens) override {
    message_ = {{"id", "msg_" + random_id(24)}, {"type", "message"},
                {"role", "assistant"},          {"model", model},
                {"content", Json::array()},     {"stop_reason", nullptr},
                {"stop_sequence", nullptr},     {"usage", {{"input_tokens", prompt_tokens}, {"output_tokens", 0}}}};
    announce("message_start", {{"message", message_}});
  }

  void thought(std::string_view text) override {
    if (!is_open("thinking")) open({{"type", "thinking"}, {"thinking", ""}, {"signature", ""}});
    extend("thinking", "thinking_delta", text);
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
    const bool cut = reply.finish_reason == FinishReason::kLength;
    auto call = turn.calls.begin();
    for (Json& block : blocks_) {
      if (block["type"] == "tool_use") {
        const std::string& arguments = (call++)->arguments;
        block["input"] = Json::parse(arguments, nullptr, false);
        if (!block["input"].is_object() && cut) continue;  // Half a call must not pass for a whole one.
        if (!block["input"].is_object()) block["input"] = {{"malformed_arguments", arguments}};
      }
      message_["content"].push_back(std::move(block));
    }
    const char* reason = cut                         ? "max_tokens"
                         : !turn.calls.empty()       ? "tool_use"
                         : reply.stop_string.empty() ? "end_turn"
                                                     : "stop_sequence";
    const Json ending = {{"stop_reason", reason},
                         {"stop_sequence", reply.stop_string.empty() ? Json() : Json(reply.stop_string)}};
    message_.update(ending);
    message_["usage"] = {{"input_tokens", turn.prompt_tokens - reply.cached_tokens},
                         {"cache_read_input_tokens", reply.cached_tokens},
                         {"cache_creation_input_tokens", 0},
                         {"output_tokens", turn.reply_tokens}};
    announce("message_delta", {{"delta", ending}, {"usage", message_["usage"]}});
  }

  Json finish() override {
    announce("message_stop", Json::object());
    return message_;
  }

  void keep_alive() override { announce("ping", Json::object()); }
  void report(const Failure& failure) override { emit("error", failure.for_anthropic()); }

 private:
  void announce(const char* type, const Json& fields) {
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
    if (!blocks_.empty()) announce("content_block_stop", {{"index", blocks_.size() - 1}});
  }

  void announce_delta(const Json& delta) {
    announce("content_block_delta", {{"index", blocks_.size() - 1}, {"delta", delta}});
  }

  void extend(const char* key, const char* type, std::string_view text) {
    blocks_.back()[key].get_ref<std::string&>() += text;
    announce_delta({{"type", type}, {key, text}});
  }

  Json message_;
  Json::array_t blocks_;
};

}  // namespace

std::unique_ptr<Protocol> read_message(const Json& body, const Log& log) {
  return std::make_unique<Message>(JsonField(body, ""), log);
}

}  // namespace coppice::server
