#include "server/protocols/responses_request.h"

#include <fmt/core.h>

#include <algorithm>

#include "text/chat_content.h"
#include "text/chat_messages.h"

namespace coppice::server {
namespace {

std::string type_of_item(const JsonField& item) {
  if (item["type"].given()) return item["type"].string();
  return item["role"].given() || !item["id"].given() ? "message" : "item_reference";
}

Speaker speaker_of_item(const JsonField& item) {
  const std::string type = type_of_item(item);
  if (type.ends_with("_output")) return Speaker::kTool;
  if (type.ends_with("_call") || type == "reasoning" || type == "program") return Speaker::kAssistant;
  if (type != "message") return Speaker::kSystem;
  const std::string& role = item["role"].string();
  if (role == "user") return Speaker::kUser;
  if (role == "assistant") return Speaker::kAssistant;
  if (role == "tool") return Speaker::kTool;
  if (role != "system" && role != "developer") item["role"].expected("user, assistant, system or developer");
  return Speaker::kSystem;
}

void refuse_openai_services(const JsonField& body) {
  for (const char* key : {"previous_response_id", "conversation", "prompt"}) {
    if (body[key].given()) body[key].unsupported("state stored on the server");
  }
  if (body["background"].boolean_or(false)) body["background"].unsupported("running in the background");
  for (const char* key : {"moderation", "context_management", "personality"}) {
    if (!body[key].json().empty()) body[key].unsupported("this field");
  }
  const JsonField reasoning = body["reasoning"];
  if (!reasoning.given()) return;
  if (!reasoning["experimental"].json().empty()) reasoning["experimental"].unsupported("this field");
  if (reasoning["mode"].given() && reasoning["mode"].string() != "standard") {
    reasoning["mode"].unsupported("a mode other than standard");
  }
}

class ResponsesReader {
 public:
  explicit ResponsesReader(const Log& log) : log_(log) {}

  ResponsesRequest read(const JsonField& body) {
    refuse_openai_services(body);
    chat_ = shared_chat_fields(body.json());
    for (const char* key :
         {"user", "service_tier", "safety_identifier", "prompt_cache_key", "prompt_cache_retention", "top_logprobs"}) {
      if (body[key].given()) chat_[key] = body[key].json();
    }
    read_configuration(body);
    for (const JsonField& tool : body["tools"].list_or_empty()) tools_.declare(tool, log_);
    if (body["instructions"].given()) messages_.push_back(make_message("system", body["instructions"].string()));
    add_input(body["input"]);
    if (body["reasoning"].given() && body["reasoning"]["context"].json() == "current_turn") drop_earlier_thoughts();
    const Json& included = body["include"].json();
    if (std::count(included.begin(), included.end(), "message.output_text.logprobs") > 0) chat_["logprobs"] = true;
    read_tool_choice(body["tool_choice"]);
    chat_["tools"] = tools_.take_functions();

    ChatRequest request;
    request.messages = normalize_messages(std::exchange(messages_, {}));
    parse_chat_settings(chat_, UnknownFields::kIgnore, request);
    read_limits(body, request);
    return {std::move(request), std::move(tools_)};
  }

 private:
  // Of the request, or of an item that changes it.
  void read_configuration(const JsonField& source) {
    if (const JsonField reasoning = source["reasoning"]; reasoning.given() && reasoning["effort"].given()) {
      chat_["reasoning_effort"] = reasoning["effort"].string();
    }
    const JsonField text = source["text"];
    if (!text.given()) return;
    if (text["verbosity"].given()) chat_["verbosity"] = text["verbosity"].string();
    if (!text["format"].given()) return;
    Json format = text["format"].object();
    if (text["format"]["type"].json() == "json_schema" && !format.contains("json_schema")) {
      format.erase("type");
      format = {{"type", "json_schema"}, {"json_schema", std::move(format)}};
    }
    chat_["response_format"] = std::move(format);
  }

  static void read_limits(const JsonField& body, ChatRequest& request) {
    if (body["max_output_tokens"].given()) request.max_tokens = body["max_output_tokens"].limit(1);
    const JsonField cache = body["prompt_cache_options"];
    if (cache.given() && cache["prewarm"].boolean_or(false)) request.max_tokens = 0;
    const JsonField truncation = body["truncation"];
    request.may_truncate = truncation.json() == "auto";
    if (truncation.given() && !request.may_truncate && truncation.json() != "disabled") {
      truncation.expected("auto or disabled");
    }
  }

  void read_tool_choice(const JsonField& choice) {
    if (!choice.json().is_object()) {
      chat_["tool_choice"] = choice.json();
    } else if (choice["type"].json() == "allowed_tools") {
      Json allowed = {{"mode", choice["mode"].json()}, {"tools", Json::array()}};
      for (const JsonField& tool : choice["tools"].list()) {
        if (is_own_tool(tool)) allowed["tools"].push_back({{"name", tools_.model_name(tool)}});
      }
      chat_["tool_choice"]["allowed_tools"] = std::move(allowed);
    } else if (is_own_tool(choice)) {
      chat_["tool_choice"]["name"] = tools_.model_name(choice);
    } else {
      choice.unsupported(fmt::format("a tool of type '{:.40}'", choice["type"].string()));
    }
  }

  static bool is_own_tool(const JsonField& tool) {
    return !tool["type"].given() || tool["type"].json() == "function" || tool["type"].json() == "custom";
  }

  void add_input(const JsonField& input) {
    if (input.json().is_string()) return messages_.push_back(make_message("user", input.string()));
    const std::vector<JsonField> items = input.list_or_empty();
    if (!items.empty() && type_of_item(items.back()) == "compaction_trigger") items.back().unsupported("compaction");
    const JsonField* newest = find_new_message(items, speaker_of_item);
    for (const JsonField& item : items) add_item(item, &item == newest ? Media::kRefuse : Media::kNote);
    if (messages_.empty()) input.invalid("there must be at least one message");
  }

  void drop_earlier_thoughts() {
    bool is_earlier = false;
    for (auto message = messages_.rbegin(); message != messages_.rend(); ++message) {
      is_earlier = is_earlier || (*message)["role"] == "user";
      if (is_earlier) message->erase("reasoning_content");
    }
  }

  static std::string text_of(const JsonField& content) { return content_text(content, Media::kNote, "\n\n"); }

  // A turn's thought, text and calls are items of their own.
  Json& assistant_turn() {
    if (messages_.empty() || messages_.back()["role"] != "assistant")
      messages_.push_back(make_message("assistant", ""));
    return messages_.back();
  }

  void add_item(const JsonField& item, Media media) {
    const std::string type = type_of_item(item);
    if (type == "additional_tools" || type == "tool_search_output") {
      for (const JsonField& tool : item["tools"].list_or_empty()) tools_.declare(tool, log_);
    }
    switch (speaker_of_item(item)) {
      case Speaker::kAssistant:
        return add_assistant_item(item, type);
      case Speaker::kTool:
        return add_output(item, type);
      default:
        if (type != "message") return add_other_item(item, type);
        messages_.push_back(make_message_of(item["role"].string(), read_content(item["content"], media, "\n\n")));
    }
  }

  void add_assistant_item(const JsonField& item, const std::string& type) {
    if (type == "message") return append_paragraph(assistant_turn(), text_of(item["content"]));
    if (type == "reasoning") return add_thought(text_of(item[item["content"].json().empty() ? "summary" : "content"]));
    // A hosted tool's call holds its own result.
    if (!item["call_id"].given()) return append_paragraph(assistant_turn(), describe_item(item.json()));
    const bool is_own = type == "function_call" || type == "custom_tool_call";
    Json call = make_call(item["call_id"].string(), is_own ? tools_.model_name(item) : type, "");
    call["function"]["arguments"] = type == "function_call"      ? item["arguments"].json()
                                    : type == "custom_tool_call" ? Json{{"input", item["input"].string_or_empty()}}
                                                                 : readable_fields(item.json());
    assistant_turn()["tool_calls"].push_back(std::move(call));
  }

  void add_thought(const std::string& text) {
    if (text.empty()) return;
    Json& thought = assistant_turn()["reasoning_content"];
    if (thought.is_null()) thought = "";
    auto& joined = thought.get_ref<std::string&>();
    joined.append(joined.empty() ? "" : "\n\n").append(text);
  }

  void add_output(const JsonField& item, const std::string& type) {
    const bool is_plain = type == "message" || type == "function_call_output" || type == "custom_tool_call_output" ||
                          type == "computer_call_output";
    Json result = make_message_of(
        "tool", is_plain ? read_content(item[type == "message" ? "content" : "output"], Media::kNote, "\n\n")
                : type == "tool_search_output" ? Json("The tools that were found can now be called.")
                                               : Json(json_text(readable_fields(item.json()))));
    if (item["call_id"].given()) result["tool_call_id"] = item["call_id"].string();
    messages_.push_back(std::move(result));
  }

  // The model is told whatever can be read in an item that is not for us.
  void add_other_item(const JsonField& item, const std::string& type) {
    if (type == "configuration_update") {
      read_configuration(item);
      if (item["tools"].given()) tools_.update(item["tools"], log_);
    } else if (type == "item_reference" || type == "compaction") {
      log_(fmt::format("an item of type {} stands for text that only another server has", type));
      messages_.push_back(make_message("user", "[An earlier part of this conversation is not available]"));
    } else if (item["content"].json().is_string() || item["content"].json().is_array()) {
      Json heading = item.json();
      heading.erase("content");
      messages_.push_back(make_message("user", describe_item(heading) + "\n" + text_of(item["content"])));
    } else if (type != "additional_tools" && type != "compaction_trigger") {
      messages_.push_back(make_message("user", describe_item(item.json())));
    }
  }

  const Log& log_;
  Json chat_;
  Json messages_ = Json::array();
  ResponsesTools tools_;
};

}  // namespace

ResponsesRequest read_responses_request(const JsonField& body, const Log& log) {
  return ResponsesReader(log).read(body);
}

}  // namespace coppice::server
