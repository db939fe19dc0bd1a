#include "text/chat_template.h"

#include <algorithm>
#include <exception>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/chat_messages.h"
#include "text/chat_pictures.h"
#include "text/chat_request.h"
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
  if (source.find("reasoning_effort") != std::string_view::npos) efforts_ = discover_efforts();
}

// A template may refuse a level, or treat it as it treats nonsense, which it may just print. The latter proves nothing
// about the three common levels, one of which is its default.
std::map<std::string, std::string> ChatTemplate::discover_efforts() const {
  const auto prompt_at = [&](std::string_view effort) {
    return try_render(Json::array({make_message("user", "zq-ask")}),
                      {{"enable_thinking", true}, {"reasoning_effort", effort}});
  };
  constexpr std::string_view kNonsense = "zq-effort";
  const std::string with_nonsense = prompt_at(kNonsense);
  std::vector<int> known;  // The highest first, which wins a tie.
  for (int level = std::ssize(kReasoningEfforts) - 1; level >= 0; --level) {
    const std::string_view effort = kReasoningEfforts[level];
    const std::string prompt = prompt_at(effort);
    const bool is_common = effort == "low" || effort == "medium" || effort == "high";
    std::string if_unknown = with_nonsense;
    if (const size_t at = if_unknown.find(kNonsense); at != std::string::npos)
      if_unknown.replace(at, kNonsense.size(), effort);
    if (!prompt.empty() && (is_common || prompt != if_unknown)) known.push_back(level);
  }
  std::map<std::string, std::string> nearest;
  for (int level = 0; const std::string_view effort : kReasoningEfforts) {
    const auto found = std::ranges::min_element(known, {}, [&](int other) { return std::abs(other - level); });
    nearest.emplace(effort, found == known.end() ? "" : kReasoningEfforts[*found]);
    ++level;
  }
  return nearest;
}

Json ChatTemplate::with_known_effort(Json variables) const {
  if (!variables.contains("reasoning_effort") || !variables["reasoning_effort"].is_string()) return variables;
  const auto found = efforts_.find(variables["reasoning_effort"].get<std::string>());
  if (found == efforts_.end()) return variables;
  variables["reasoning_effort"] = found->second;
  if (found->second.empty()) variables.erase("reasoning_effort");
  return variables;
}

PromptText ChatTemplate::render(const Json& messages, const Json& tools, const Json& variables,
                                bool add_generation_prompt, std::string_view picture_stand_in) const {
  const Json offered = translate_tools(normalize_tools(tools), dialect_);
  check_template_variables(variables, "variables");
  const Json settings = with_known_effort(variables);
  const Json no_tools;

  // A template can refuse for reasons that no trial finds, such as the form of a call's id. Clients resend their
  // history every turn, so a refusal would end the conversation for good: try plainer forms first.
  std::exception_ptr first_refusal;
  const ChatDialect dialects[] = {dialect_, without_tool_history(dialect_), plain_turns(dialect_),
                                  plain_turns(dialect_)};
  for (const ChatDialect& dialect : dialects) {
    Json conversation = normalize_messages(messages);
    for (Json& message : conversation) replace_pictures_by_notes(message);
    // Last of all, for a template that finds no turn which it takes to be the user's own.
    if (&dialect == std::end(dialects) - 1) {
      conversation.insert(conversation.begin(), {make_message("user", ""), make_message("assistant", "")});
    }
    conversation = translate_messages(std::move(conversation), offered, dialect);
    if (dialect.picture_parts && !picture_stand_in.empty()) split_at_pictures(conversation, picture_stand_in);
    try {
      return render_as_given(conversation, dialect.tools ? offered : no_tools, settings, add_generation_prompt, {});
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
