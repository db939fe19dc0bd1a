#include "text/chat_dialect.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "text/chat_messages.h"

namespace coppice {
namespace {

class DialectTrials {
 public:
  explicit DialectTrials(const TrialRender& render) : render_(render) {}

  ChatDialect run() {
    const Json ask = make_message("user", "zq-ask");
    const Json reply = make_message("assistant", "zq-reply");
    const Json again = make_message("user", "zq-again");
    const Json rule = make_message("system", "zq-rule");
    if (!shows({ask}, {"zq-ask"})) {
      dialect_.string_content = false;
      // Nothing can be learnt from a template that fails even this, so let it speak for itself.
      if (!shows({ask}, {"zq-ask"})) return {};
    }
    const std::string with_picture = render_(Json::parse(R"([{"role": "user", "content": [
        {"type": "image", "zq_key": 1}, {"type": "text", "text": "zq-ask"}]}])"),
                                             {});
    dialect_.picture_parts =
        with_picture.find("zq-ask") != std::string::npos && with_picture.find("zq_key") == std::string::npos;
    dialect_.system = shows({rule, ask}, {"zq-rule"}) && shows({rule, ask, reply, again}, {"zq-rule"});
    dialect_.late_system = shows({ask, reply, rule, again}, {"zq-reply", "zq-rule", "zq-again"}) &&
                           shows({make_message("system", "zq-top"), ask, reply, rule, again}, {"zq-reply", "zq-rule"});
    dialect_.free_order = shows({reply, ask, again, reply, make_message("assistant", "zq-more"), ask},
                                {"zq-reply", "zq-ask", "zq-again", "zq-reply", "zq-more"});
    Json signed_ask = ask;
    signed_ask["name"] = "zq-name";
    dialect_.user_names = shows({signed_ask}, {"zq-name"});
    const Json tools = Json::parse(R"([{"type": "function", "function": {"name": "zq_tool", "description": "zq-use",
        "parameters": {"type": "object", "properties": {"zq_key": {"type": "string", "description": "A key"}},
        "required": ["zq_key"]}}}])");
    dialect_.tools = shows({ask}, {"zq_tool"}, tools) && shows({rule, ask}, {"zq_tool"}, tools);
    dialect_.lone_system =
        dialect_.system && shows({rule}, {"zq-rule"}) && (!dialect_.tools || shows({rule}, {"zq_tool"}, tools));
    if (dialect_.tools) try_odd_tools(ask, tools);
    try_tool_history(ask, dialect_.tools ? tools : Json());
    dialect_.stray_results = dialect_.results && shows({ask, reply, result("zqcall001"), again}, {"zq-result"});
    return dialect_;
  }

 private:
  static Json call(std::string_view id, const Json& arguments) {
    return {{"id", id}, {"type", "function"}, {"function", {{"name", "zq_tool"}, {"arguments", arguments}}}};
  }

  static Json calling(std::string_view content, std::vector<Json> calls) {
    return {{"role", "assistant"}, {"content", content}, {"tool_calls", std::move(calls)}};
  }

  static Json result(std::string_view id) { return {{"role", "tool"}, {"content", "zq-result"}, {"tool_call_id", id}}; }

  void try_odd_tools(const Json& ask, const Json& tools) {
    Json odd = tools;
    odd[0]["function"].erase("description");
    dialect_.undescribed_tools = shows({ask}, {"zq_tool"}, odd);
    odd = tools;
    odd[0]["function"]["parameters"]["properties"]["zq_key"].update({{"enum", {1, 2}}, {"default", 1}});
    dialect_.typed_defaults = shows({ask}, {"zq_tool"}, odd);
  }

  void try_tool_history(const Json& ask, const Json& tools) {
    const auto arguments = [&](std::string_view value, bool as_object) {
      const Json object = {{"zq_key", value}};
      return as_object ? object : Json(object.dump());
    };
    const Json answer = result("zqcall001");
    const auto takes_arguments = [&](bool as_object) {
      return shows({ask, calling("", {call("zqcall001", arguments("zq-one", as_object))}), answer}, {"zq-one"}, tools);
    };
    dialect_.object_arguments = takes_arguments(true);
    dialect_.text_arguments = takes_arguments(false);
    dialect_.calls = dialect_.object_arguments || dialect_.text_arguments;

    const Json first = call("zqcall001", arguments("zq-one", dialect_.object_arguments));
    const Json second = call("zqcall002", arguments("zq-two", dialect_.object_arguments));
    dialect_.parallel_calls = shows({ask, calling("", {first, second}), answer, result("zqcall002")},
                                    {"zq-one", "zq-two", "zq-result", "zq-result"}, tools);
    const Json talking = calling("zq-aside", {first});
    dialect_.text_with_calls =
        shows({ask, talking, answer}, {"zq-one"}, tools) &&
        shows({ask, talking, answer, make_message("assistant", "zq-reply"), ask}, {"zq-aside"}, tools);
    const Json before = dialect_.calls ? calling("", {first}) : make_message("assistant", "zq-reply");
    dialect_.results = shows({ask, before, answer}, {"zq-result"}, tools);
    Json other = second;
    other["function"]["name"] = "zq_other";
    dialect_.grouped_results =
        dialect_.parallel_calls || !shows({ask, before, calling("", {other}), answer, result("zqcall002")},
                                          {"zq-two", "zq_other", "zq-result"}, tools);
    for (const char* key : {"reasoning_content", "thinking", "reasoning"}) {
      Json thinking = before;
      thinking[key] = "zq-thought";
      if (shows({ask, thinking, answer}, {"zq-thought"}, tools)) {
        dialect_.reasoning_key = key;
        break;
      }
    }
  }

  // Whether the prompt has these words, in this order.
  bool shows(std::vector<Json> turns, std::initializer_list<std::string_view> words, const Json& tools = {}) const {
    Json messages = std::move(turns);
    if (!dialect_.string_content) wrap_content_in_parts(messages);
    const std::string prompt = render_(messages, tools);
    size_t offset = 0;
    return std::all_of(words.begin(), words.end(), [&](std::string_view word) {
      offset = prompt.find(word, offset);
      return offset++ != std::string::npos;
    });
  }

  const TrialRender& render_;
  ChatDialect dialect_;
};

}  // namespace

ChatDialect discover_dialect(const TrialRender& render) { return DialectTrials(render).run(); }

ChatDialect without_tool_history(ChatDialect dialect) {
  dialect.calls = dialect.results = dialect.stray_results = false;
  return dialect;
}

ChatDialect plain_turns(ChatDialect dialect) {
  dialect.system = dialect.lone_system = dialect.late_system = dialect.free_order = dialect.tools = false;
  return without_tool_history(std::move(dialect));
}

}  // namespace coppice
