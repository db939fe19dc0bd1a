#include "server/protocols/messages_request.h"

#include <fmt/core.h>

#include <algorithm>

#include "server/protocols/offered_tools.h"
#include "text/chat_content.h"
#include "text/chat_messages.h"
#include "text/chat_pictures.h"

namespace coppice::server {
namespace {

// Claude Code puts this first. It changes with each request, and so would defeat the prefix cache.
constexpr std::string_view kBillingLine = "x-anthropic-billing-header:";

std::vector<JsonField> blocks_of(const JsonField& content) {
  return content.json().is_string() || content.json().is_object() ? std::vector{content} : content.list_or_empty();
}

std::string type_of_block(const JsonField& block) { return block.json().is_string() ? "text" : block["type"].string(); }

Speaker speaker_of_turn(const JsonField& turn) {
  const std::string& role = turn["role"].string();
  if (role == "system") return Speaker::kSystem;
  if (role == "assistant") return Speaker::kAssistant;
  if (role != "user") turn["role"].expected("user, assistant or system");
  const auto is_result = [](const JsonField& block) { return type_of_block(block) == "tool_result"; };
  return std::ranges::any_of(blocks_of(turn["content"]), is_result) ? Speaker::kTool : Speaker::kUser;
}

void refuse_anthropic_services(const JsonField& body) {
  for (const char* key : {"mcp_servers", "container", "compaction", "thread"}) {
    if (!body[key].json().empty()) body[key].unsupported("this field");
  }
  if (body["resumption"].given() && body["resumption"]["type"].json() != "disabled") {
    body["resumption"].unsupported("resuming a reply");
  }
  if (body["output_config"].given() && body["output_config"]["task_budget"].given()) {
    body["output_config"]["task_budget"].unsupported("this field");
  }
  if (!body["context_management"].given()) return;
  for (const JsonField& edit : body["context_management"]["edits"].list_or_empty()) {
    // Which earlier thoughts the model sees is up to its template.
    if (!edit["type"].string().starts_with("clear_thinking"))
      edit.unsupported(fmt::format("an edit of type '{:.40}'", edit["type"].string()));
  }
}

class MessagesReader {
 public:
  explicit MessagesReader(const Log& log) : log_(log) {}

  ChatRequest read(const JsonField& body) {
    refuse_anthropic_services(body);
    chat_ = shared_chat_fields(body.json());
    for (const JsonField& tool : body["tools"].list_or_empty()) declare_tool(tool);
    // Nothing else could find the deferred tools.
    if (skipped_tool_search_) tools_.set_all_offered(true);
    read_output_config(body["output_config"]);
    add_turn("system", body["system"], Media::kNote);
    add_turns(body["messages"]);

    ChatRequest request;
    request.messages = normalize_messages(std::exchange(messages_, {}));
    const Json& last = request.messages.back();
    chat_["continue_final_message"] =
        request.messages.size() > 1 && last["role"] == "assistant" && !last.contains("tool_calls");
    if (body["stop_sequences"].given()) chat_["stop"] = body["stop_sequences"].json();
    if (body["output_format"].given()) read_format(body["output_format"]);
    read_tool_choice(body["tool_choice"]);
    chat_["tools"] = tools_.take();
    parse_chat_settings(chat_, UnknownFields::kIgnore, request);
    if (body["max_tokens"].given() && body["max_tokens"].json() != -1) request.max_tokens = body["max_tokens"].limit(0);
    read_thinking(body["thinking"], request);
    return request;
  }

 private:
  void read_output_config(const JsonField& config) {
    if (!config.given()) return;
    if (config["format"].given()) read_format(config["format"]);
    if (!config["effort"].given()) return;
    effort_ = config["effort"].string();
    if (std::ranges::count(kReasoningEfforts, effort_) == 0)
      config["effort"].expected("low, medium, high, xhigh or max");
  }

  void read_format(const JsonField& format) { chat_["json_schema"] = format["schema"].object(); }

  void read_thinking(const JsonField& thinking, ChatRequest& request) const {
    const std::string type = thinking.given() ? thinking["type"].string() : "";
    const bool is_on = type == "enabled" || type == "adaptive";
    if (thinking.given() && !is_on && type != "disabled" && type != "between_tools") {
      thinking["type"].expected("enabled, adaptive, between_tools or disabled");
    }
    if (type == "enabled" && thinking["budget_tokens"].given())
      request.thought_budget = thinking["budget_tokens"].limit(0);
    Json& variables = request.template_variables;
    request.thinking_was_asked = type == "enabled" || type == "disabled" || variables.contains("enable_thinking");
    variables.emplace("enable_thinking", is_on || (type == "between_tools" && follows_results_));
    if (!effort_.empty()) variables.emplace("reasoning_effort", effort_);
  }

  void read_tool_choice(const JsonField& choice) {
    if (!choice.given()) return;
    const std::string& type = choice["type"].string();
    if (type == "tool") tools_.set_offered(choice["name"].string(), true);
    chat_["tool_choice"] =
        type == "tool" ? Json{{"name", choice["name"].string()}} : Json(type == "any" ? "required" : type);
    chat_["parallel_tool_calls"] = !choice["disable_parallel_tool_use"].boolean_or(false);
  }

  void declare_tool(const JsonField& tool) {
    const std::string type = tool["type"].given() ? tool["type"].string() : "custom";
    skipped_tool_search_ = skipped_tool_search_ || type.starts_with("tool_search");
    if (type != "custom") return log_skipped_tool(log_, type);
    if (!is_called_directly(tool)) return;
    Json function = {{"name", tool["name"].string()}};
    std::string description = tool["description"].string_or_empty();
    for (const JsonField& example : tool["input_examples"].list_or_empty()) {
      description += (description.empty() ? "Example: " : "\nExample: ") + json_text(example.json());
    }
    if (tool["description"].given() || !description.empty()) function["description"] = std::move(description);
    if (tool["input_schema"].given()) function["parameters"] = tool["input_schema"].object();
    if (tool["strict"].given()) function["strict"] = tool["strict"].boolean();
    tools_.declare(std::move(function), !tool["defer_loading"].boolean_or(false), tool);
  }

  void change_tool(const JsonField& change) {
    const JsonField tool = change["tool"];
    if (tool["definition"].given()) declare_tool(tool["definition"]);
    const JsonField name = (tool["definition"].given() ? tool["definition"] : tool)["name"];
    tools_.set_offered(name.string_or_empty(), change["type"].json() == "tool_addition");
  }

  void add_turns(const JsonField& field) {
    const std::vector<JsonField> turns = field.list();
    if (turns.empty()) field.invalid("there must be at least one message");
    const JsonField* newest = find_new_message(turns, speaker_of_turn);
    const JsonField* last_of_user = turns.data();
    for (const JsonField& turn : turns) {
      if (turn["role"].json() == "user") last_of_user = &turn;
    }
    for (const JsonField& turn : turns) {
      const Speaker speaker = speaker_of_turn(turn);
      if (speaker != Speaker::kSystem) follows_results_ = speaker == Speaker::kTool;
      if (speaker == Speaker::kSystem) read_output_config(turn["output_config"]);
      if (turn["clear_at"].json() == "next_user_message" && &turn < last_of_user) continue;
      add_turn(turn["role"].string(), turn["content"], &turn == newest ? Media::kRefuse : Media::kNote);
    }
    // An empty reply that comes back last is no start to continue from.
    if (!messages_.empty() && messages_.back() == make_message("assistant", "")) messages_.erase(messages_.size() - 1);
    if (messages_.empty()) messages_.push_back(make_message("user", ""));
  }

  void add_turn(const std::string& role, const JsonField& content, Media media) {
    Json message = make_message(role, "");
    std::string thought;
    bool has_results = false;
    for (const JsonField& block : blocks_of(content)) {
      const std::string type = type_of_block(block);
      if (type == "tool_result") {
        add_result(block);
        has_results = true;
      } else if (type == "tool_use") {
        message["tool_calls"].push_back(make_call(block["id"].string(), block["name"].string(),
                                                  block["input"].given() ? json_text(block["input"].json()) : ""));
      } else if (type == "tool_addition" || type == "tool_removal") {
        change_tool(block);
      } else if (type == "thinking") {
        const std::string signature = block["signature"].string_or_empty();
        thought += signature.starts_with(kHiddenThoughtPrefix) ? signature.substr(kHiddenThoughtPrefix.size())
                                                               : thought_text(block);
      } else {
        add_text(block, media, message);
      }
      if (type != "compaction") continue;
      for (const JsonField& change : block["tool_changes"].list_or_empty()) change_tool(change);
    }
    if (!thought.empty()) message["reasoning_content"] = std::move(thought);
    if ((has_results || role == "system") && message == make_message(role, "")) return;
    messages_.push_back(std::move(message));
  }

  static void add_text(const JsonField& block, Media media, Json& message) {
    if (message["role"] == "user") return append_paragraph(message, part_content(block, media));
    std::string text = part_text(block, media);
    if (message["role"] == "system" && text.starts_with(kBillingLine)) {
      text.erase(0, text.find_first_not_of('\n', text.find('\n')));
    }
    append_paragraph(message, text);
  }

  // Templates have no place for a result's status, so it goes in the text.
  void add_result(const JsonField& block) {
    const char* status = block["is_error"].boolean_or(false) || block["status"].json() == "failed" ? "Error"
                         : block["status"].json() == "running"                                     ? "Still running"
                                                                                                   : nullptr;
    Json& message = messages_.emplace_back(make_message("tool", status != nullptr ? status : ""));
    Json content = read_content(block["content"], Media::kNote, "\n\n");
    append_content(message["content"], std::move(content), ": ");
    message["tool_call_id"] = block["tool_use_id"].string();
    for (const JsonField& part : blocks_of(block["content"])) {
      if (part.json().contains("tool_name")) tools_.set_offered(part["tool_name"].string(), true);
    }
  }

  const Log& log_;
  Json chat_;
  Json messages_ = Json::array();
  OfferedTools tools_;
  std::string effort_;
  bool skipped_tool_search_ = false;
  bool follows_results_ = false;
};

}  // namespace

ChatRequest read_messages_request(const JsonField& body, const Log& log) { return MessagesReader(log).read(body); }

}  // namespace coppice::server
