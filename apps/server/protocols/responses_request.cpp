#include "server/protocols/responses_request.h"

#include <fmt/core.h>

#include "text/chat_messages.h"

namespace coppice::server {
namespace {

class ResponsesReader {
 public:
  explicit ResponsesReader(const Log& log) : log_(log) {}

  ResponsesRequest read(const JsonField& body) {
    for (const char* key : {"previous_response_id", "conversation", "prompt"}) {
      if (body[key].given()) body[key].unsupported("state stored on the server");
    }
    if (body["background"].json() == true) body["background"].unsupported("running in the background");
    chat_ = shared_chat_fields(body.json());
    add_tools(body["tools"], "");
    if (body["instructions"].given()) messages_.push_back(make_message("system", body["instructions"].string()));
    const JsonField input = body["input"];
    if (input.json().is_string()) {
      messages_.push_back(make_message("user", input.string()));
    } else {
      for (const JsonField& item : input.list()) add_item(item);
    }
    if (messages_.empty()) input.invalid("there must be at least one message");
    chat_["messages"] = std::move(messages_);
    read_settings(body);
    return {parse_chat_request(chat_, "", UnknownFields::kIgnore), std::move(tools_)};
  }

 private:
  void read_settings(const JsonField& body) {
    if (body["max_output_tokens"].given()) chat_["max_tokens"] = body["max_output_tokens"].integer(1, INT32_MAX);
    if (body["reasoning"].given()) chat_["reasoning_effort"] = body["reasoning"]["effort"].json();
    const Json& included = body["include"].json();
    if (std::count(included.begin(), included.end(), "message.output_text.logprobs") > 0) chat_["logprobs"] = true;
    chat_["top_logprobs"] = body["top_logprobs"].json();
    if (body["text"].given() && body["text"]["format"].given())
      chat_["response_format"] = body["text"]["format"].object();
    const JsonField choice = body["tool_choice"];
    if (!choice.json().is_object()) {
      chat_["tool_choice"] = choice.json();
    } else if (choice["type"].json() == "allowed_tools") {
      Json allowed = {{"mode", choice["mode"].json()}, {"tools", Json::array()}};
      for (const JsonField& tool : choice["tools"].list()) {
        if (tool["name"].given()) allowed["tools"].push_back({{"name", model_name(tool)}});
      }
      chat_["tool_choice"]["allowed_tools"] = std::move(allowed);
    } else {
      chat_["tool_choice"]["name"] = model_name(choice);
    }
  }

  void add_tools(const JsonField& tools, const std::string& group) {
    if (!tools.given()) return;
    for (const JsonField& tool : tools.list()) {
      const std::string& type = tool["type"].string();
      if (type == "namespace") {
        add_tools(tool["tools"], tool["name"].string());
      } else if (type == "function" || type == "custom") {
        add_function(tool, {tool["name"].string(), tool["name"].string(), group, type == "custom"});
      } else {
        log_(fmt::format("skipped a tool of type {:.40}, which only its maker's service has", type));
      }
    }
  }

  void add_function(const JsonField& tool, DeclaredTool declared) {
    const auto namesake = std::ranges::find(tools_, declared.name, &DeclaredTool::model_name);
    if (namesake != tools_.end() && namesake->group != declared.group)
      declared.model_name = declared.group + "__" + declared.name;
    Json function = {{"name", declared.model_name}};
    for (const char* key : {"description", "parameters", "strict"}) {
      if (tool[key].given()) function[key] = tool[key].json();
    }
    if (declared.takes_text) {
      function["parameters"] =
          Json::parse(R"({"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]})");
      if (tool["format"].given() && tool["format"]["definition"].given()) {
        function["parameters"]["properties"]["input"]["description"] =
            "Follows this grammar:\n" + tool["format"]["definition"].string();
      }
    }
    chat_["tools"].push_back(std::move(function));
    tools_.push_back(std::move(declared));
  }

  std::string model_name(const JsonField& item) const {
    const std::string group = item["namespace"].given() ? item["namespace"].string() : "";
    const std::string& name = item["name"].string();
    const auto found = std::ranges::find_if(
        tools_, [&](const DeclaredTool& tool) { return tool.name == name && tool.group == group; });
    return found == tools_.end() ? name : found->model_name;
  }

  static std::string text_of(const JsonField& content) {
    if (!content.given()) return "";
    if (content.json().is_string()) return content.string();
    Json joined = make_message("", "");
    for (const JsonField& part : content.list()) {
      const std::string& type = part["type"].string();
      if (!type.ends_with("text") && type != "refusal") part.unsupported(fmt::format("content of type '{:.40}'", type));
      append_paragraph(joined, part[type == "refusal" ? "refusal" : "text"].string());
    }
    return joined["content"].get<std::string>();
  }

  // A turn's thought, text and calls are items of their own.
  Json& assistant_turn() {
    if (messages_.empty() || messages_.back()["role"] != "assistant")
      messages_.push_back(make_message("assistant", ""));
    return messages_.back();
  }

  void add_item(const JsonField& item) {
    const std::string type = item["type"].given() ? item["type"].string() : "message";
    if (type == "message" && item["role"].json() == "assistant") {
      append_paragraph(assistant_turn(), text_of(item["content"]));
    } else if (type == "message") {
      messages_.push_back(make_message(item["role"].string(), text_of(item["content"])));
    } else if (type == "reasoning") {
      const std::string thought = text_of(item[item["content"].json().empty() ? "summary" : "content"]);
      if (!thought.empty()) assistant_turn()["reasoning_content"] = thought;
    } else if (type == "function_call" || type == "custom_tool_call") {
      const std::string arguments =
          type == "function_call" ? text_of(item["arguments"]) : json_text({{"input", item["input"].string()}});
      assistant_turn()["tool_calls"].push_back(make_call(item["call_id"].string(), model_name(item), arguments));
    } else if (type == "function_call_output" || type == "custom_tool_call_output") {
      messages_.emplace_back(make_message("tool", text_of(item["output"])))["tool_call_id"] = item["call_id"].string();
    } else if (type != "web_search_call") {
      item.unsupported(fmt::format("an item of type '{:.40}'", type));
    }
  }

  const Log& log_;
  Json chat_;
  Json messages_ = Json::array();
  std::vector<DeclaredTool> tools_;
};

}  // namespace

ResponsesRequest read_responses_request(const JsonField& body, const Log& log) {
  return ResponsesReader(log).read(body);
}

}  // namespace coppice::server
