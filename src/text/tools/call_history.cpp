#include "text/tools/call_history.h"

#include <nlohmann/json.hpp>

#include "base/random_id.h"

namespace coppice {

PromptText render_with_calls(Json messages, const ToolSyntax& syntax, FunctionRef<PromptText(const Json&)> render) {
  using Form = ToolSyntax::Form;
  const bool marks_each_call = syntax.form == Form::kJson && !syntax.openers.empty();
  if (!marks_each_call && syntax.form != Form::kJsonList && syntax.form != Form::kPython) return render(messages);
  // This stands in for both markers in turn. No user can have written it.
  const std::string stand_in = random_id(24);
  for (Json& message : messages) {
    if (!message.contains("tool_calls")) continue;
    auto& content = message["content"].get_ref<std::string&>();
    const auto add_marked = [&](const std::string& text) { content.append(stand_in).append(text).append(stand_in); };
    if (marks_each_call) {
      for (const Json& call : message["tool_calls"]) {
        if (!content.empty()) content += '\n';
        add_marked("\n" + write_json_call(call) + "\n");
      }
    } else {
      add_marked(write_call_list(syntax, message["tool_calls"]));
    }
    message.erase("tool_calls");
  }
  const PromptText rendered = render(messages);
  const std::string_view text = rendered.text;
  PromptText prompt;
  size_t copied = 0;
  bool opens = true;
  for (const auto& [first, end] : rendered.literal_ranges) {
    prompt.text += text.substr(copied, first - copied);
    for (copied = first; copied < end;) {
      const size_t found = std::min(text.substr(0, end).find(stand_in, copied), end);
      if (found > copied) prompt.literal_ranges.emplace_back(prompt.text.size(), prompt.text.size() + found - copied);
      prompt.text += text.substr(copied, found - copied);
      copied = std::min(found + stand_in.size(), end);
      if (found < end) prompt.text += std::exchange(opens, !opens) ? syntax.openers.front() : syntax.closer;
    }
  }
  prompt.text += text.substr(copied);
  return prompt;
}

}  // namespace coppice
