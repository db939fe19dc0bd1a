#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/json.h"
#include "text/chat_dialect.h"
#include "text/jinja/template.h"
#include "text/prompt_text.h"

namespace coppice {

// Turns a conversation into a model's prompt. Threads may share one.
class ChatTemplate {
 public:
  // `special_tokens` maps names such as bos_token to their text. Throws, naming the line, if `source` does not parse
  // or passes a limit on a tiny conversation.
  ChatTemplate(std::string_view source, std::map<std::string, std::string> special_tokens);

  // `messages` and `tools` (null or a list) are as in Chat Completions. `variables` is null or an object of further
  // template variables, such as enable_thinking. Whatever the template would drop or refuse is first rewritten in a
  // form it takes (see chat_translation.h). All text from these three arguments lies in the result's literal ranges.
  // Pictures become notes, unless stand-ins have taken their place (see chat_pictures.h).
  PromptText render(const Json& messages, const Json& tools, const Json& variables, bool add_generation_prompt = true,
                    std::string_view picture_stand_in = {}) const;

  bool renders_calls() const { return dialect_.calls; }
  // Whether enable_thinking changes the prompt.
  bool has_thinking_switch() const;
  // What the template writes after the text of an assistant's turn, as far as the next turn's. Empty if it drops
  // either.
  std::string text_after_reply() const;

 private:
  std::map<std::string, std::string> discover_efforts() const;
  Json with_known_effort(Json variables) const;
  // Empty if the template refuses the conversation.
  std::string try_render(const Json& messages, const Json& variables) const;
  PromptText render_as_given(const Json& messages, const Json& tools, const Json& variables, bool add_generation_prompt,
                             const jinja::Limits& limits) const;

  jinja::Template template_;
  std::map<std::string, std::string> special_tokens_;
  ChatDialect dialect_;
  std::map<std::string, std::string> efforts_;  // For each level, the nearest that the template has, if it has any.
};

}  // namespace coppice
