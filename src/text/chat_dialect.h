#pragma once

#include <functional>
#include <string>

#include "base/json.h"

namespace coppice {

// Which conversations a template renders in full. Many refuse some shapes, and many more drop them without a word.
struct ChatDialect {
  bool string_content = true;     // Else content must be a list of parts.
  bool picture_parts = false;     // A part of the type "image" in a user's list.
  bool system = true;             // A system message at the start,
  bool lone_system = true;        // even with nothing after it,
  bool late_system = true;        // or later on, rendered where it stands.
  bool free_order = true;         // Else user and assistant must take turns, user first.
  bool user_names = true;         // The name of who wrote a user's message.
  bool tools = true;              // The list of tools on offer.
  bool undescribed_tools = true;  // A tool with no description.
  bool typed_defaults = true;     // A parameter with choices, whose default is not a string.
  bool calls = true;              // An assistant's tool calls,
  bool object_arguments = true;   // with arguments as an object,
  bool text_arguments = true;     // or as a string;
  bool parallel_calls = true;     // several in one message;
  bool text_with_calls = true;    // and content beside them.
  bool results = true;            // Tool messages that follow calls,
  bool stray_results = true;      // or that do not.
  bool grouped_results = true;    // Else a result is put down to the latest call, whichever it answers.
  std::string reasoning_key = "reasoning_content";
};

// Gives the prompt for some messages and tools, or nothing if the template refuses them.
using TrialRender = std::function<std::string(const Json& messages, const Json& tools)>;

// Renders a few tiny conversations and sees which of their words come out.
ChatDialect discover_dialect(const TrialRender& render);

// Steps down for when a template refuses a conversation all the same.
ChatDialect without_tool_history(ChatDialect dialect);
ChatDialect plain_turns(ChatDialect dialect);

}  // namespace coppice
