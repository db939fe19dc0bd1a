#include "text/chat_template.h"

#include <exception>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/chat_messages.h"
#include "text/chat_translation.h"

namespace coppice {
namespace {

// Real templates take a few thousand steps on a trial conversation, so one that runs away is refused at once.
constexpr jinja::Limits kTrialLimits{.steps = 1'000'000};

}  // namespace

ChatTemplate::ChatTemplate(std::string_view source, std::map<std::string, std::string> special_tokens)
    : template_(source), special_tokens_(std::move(special_tokens)) {
  dialect_ = discover_dialect([&](const Json& messages, const Json& tools) -> std::string {
    try {
      return render_as_given(messages, tools, nullptr, true, kTrialLimits).text;
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kOutOfMemory) throw;
      return "";
    }
  });
}

PromptText ChatTemplate::render(const Json& messages, const Json& tools, const Json& variables,
                                bool add_generation_prompt) const {
  const Json conversation = normalize_messages(messages);
  const Json offered = normalize_tools(tools);
  check_template_variables(variables, "variables");

  // A template can refuse for reasons that no trial finds, such as the form of a call's id. Clients resend their
  // history every turn, so a refusal would end the conversation for good: try plainer forms first.
  std::exception_ptr first_refusal;
  for (const ChatDialect& dialect : {dialect_, without_tool_history(dialect_), plain_turns(dialect_)}) {
    try {
      return render_as_given(translate_messages(conversation, offered, dialect), dialect.tools ? offered : Json(),
                             variables, add_generation_prompt, {});
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kInvalidArgument) throw;
      if (!first_refusal) first_refusal = std::current_exception();
    }
  }
  std::rethrow_exception(first_refusal);
}

bool ChatTemplate::has_thinking_switch() const {
  const Json messages = Json::array({make_message("user", "zq-ask")});
  return try_render(messages, {{"enable_thinking", true}}) != try_render(messages, {{"enable_thinking", false}});
}

std::string ChatTemplate::text_after_reply() const {
  constexpr std::string_view kReply = "zq-reply";
  const std::string prompt = try_render(
      {make_message("user", "zq-ask"), make_message("assistant", kReply), make_message("user", "zq-again")}, nullptr);
  const size_t reply = prompt.find(kReply);
  const size_t next = prompt.find("zq-again", reply);
  return next == std::string::npos ? "" : prompt.substr(reply + kReply.size(), next - reply - kReply.size());
}

std::string ChatTemplate::try_render(const Json& messages, const Json& variables) const {
  try {
    return render_as_given(translate_messages(messages, nullptr, dialect_), nullptr, variables, true, kTrialLimits)
        .text;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kOutOfMemory) throw;
    return "";
  }
}

PromptText ChatTemplate::render_as_given(const Json& messages, const Json& tools, const Json& variables,
                                         bool add_generation_prompt, const jinja::Limits& limits) const {
  const Json none;
  const Json generate = add_generation_prompt;
  jinja::Context context;
  context.markup = special_tokens_;
  context.data = {
      {"messages", &messages}, {"tools", &tools}, {"documents", &none}, {"add_generation_prompt", &generate}};
  context.limits = limits;
  for (const auto& variable : variables.items()) context.data[variable.key()] = &variable.value();
  return template_.render(context);
}

}  // namespace coppice
