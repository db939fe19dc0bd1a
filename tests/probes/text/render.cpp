// Renders templates for tests/python/test_templates.py. Each line of standard input is a job, in JSON:
//   {"template": ..., "special_tokens": {...}, "now": seconds, "cases": [{variable: value, ...}, ...]}
// With "chat": true the cases go through ChatTemplate, as {"messages", "tools", "variables"}.
// Each line of output is a list with {"text", "literal_ranges"} or {"error"} for each case.

#include <iostream>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/chat_template.h"

namespace coppice {
namespace {

template <class Render>
Json render_cases(const Json& job, Render render) {
  Json results = Json::array();
  for (const Json& variables : job.at("cases")) {
    try {
      const PromptText prompt = render(variables);
      results.push_back({{"text", prompt.text}, {"literal_ranges", prompt.literal_ranges}});
    } catch (const Error& error) {
      results.push_back({{"error", error.what()}});
    }
  }
  return results;
}

Json run_job(const Json& job) try {
  const std::string source = job.at("template");
  const std::map<std::string, std::string> special_tokens = job.at("special_tokens");
  if (job.at("chat")) {
    const ChatTemplate chat(source, special_tokens);
    return render_cases(job, [&](const Json& each) {
      return chat.render(each.at("messages"), each.value("tools", Json()), each.value("variables", Json()));
    });
  }
  const jinja::Template parsed(source);
  return render_cases(job, [&](const Json& variables) {
    jinja::Context context;
    context.markup = special_tokens;
    context.now = job.at("now");
    for (const auto& variable : variables.items()) context.data[variable.key()] = &variable.value();
    return parsed.render(context);
  });
} catch (const Error& error) {
  return Json(job.at("cases").size(), Json{{"error", error.what()}});
}

}  // namespace
}  // namespace coppice

int main() {
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << coppice::run_job(coppice::parse_json(line, "standard input")).dump() << std::endl;
  }
}
