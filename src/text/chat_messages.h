#pragma once

#include <span>
#include <string_view>

#include "text/json_field.h"

// Checks a conversation and gives it one shape. Errors name the field, as in "messages[2].content[0].type":
// kUnsupported for what we do not implement, such as a new sound, and kInvalidArgument for the rest.
namespace coppice {

// In the result:
// - `role` is system, user, assistant or tool. `developer` counts as system, and leading system messages are merged.
// - `content` is a string, unless a user or a tool gave pictures (see chat_pictures.h). Outside the new message, it
//   has a note for media that cannot be read.
// - `reasoning_content` and `tool_calls` are present only on assistant messages, and never empty.
// - A call's `arguments` is an object, or the text that failed to parse as one without loss.
// Other fields pass through, unless they are null. Normalising twice changes nothing more.
Json normalize_messages(const Json& messages);

enum class Speaker { kSystem, kUser, kAssistant, kTool };

// What the user has just written, if anything: the last message apart from instructions. One that follows a tool's
// result does not count, since that is where agents put the images that a tool gave.
const JsonField* find_new_message(std::span<const JsonField> messages, Speaker (*speaker_of)(const JsonField&));

// Whether that message of a normalised conversation has a picture.
bool has_new_picture(const Json& messages);

// Null, or a non-empty list of {"type": "function", "function": {"name": ...}}.
Json normalize_tools(const Json& tools);

// Null, or an object that does not redefine the conversation itself.
void check_template_variables(const Json& variables, std::string_view path);

Json make_message(std::string_view role, std::string_view content);
Json make_message_of(std::string_view role, Json content);
Json make_call(std::string_view id, std::string_view name, std::string_view arguments);
// Turns the content of each normalised message into a list of one text part.
void wrap_content_in_parts(Json& messages);
// Adds to the first system message of a normalised conversation, making one if need be.
void add_instruction(Json& messages, std::string_view text);
// Adds to the content of a normalised message, after a blank line.
void append_paragraph(Json& message, Json content);

}  // namespace coppice
