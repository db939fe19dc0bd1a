#pragma once

#include <string>
#include <string_view>

#include "text/json_field.h"

// Turns what clients put in a conversation, in any protocol, into the text and pictures that a model reads.
namespace coppice {

// What becomes of a sound, a file, or a picture that cannot be read. Whoever has just attached one is told that it
// cannot be read. But clients resend their history, so refusing one there would end the conversation for good.
enum class Media { kRefuse, kNote };

// Empty for a thought. A part of a kind that we do not know is described.
std::string part_text(const JsonField& part, Media media);
// Of null, a string, one part or a list of parts. `separator` goes between those that have text.
std::string content_text(const JsonField& content, Media media, std::string_view separator);
// The same two for a user or a tool, whose pictures are kept. The result is for append_content.
Json part_content(const JsonField& part, Media media);
Json read_content(const JsonField& content, Media media, std::string_view separator);
// Of a `data:` address or Base64. A picture is never fetched from an address, nor read from a path.
Json picture_content(const JsonField& data, Media media);
// Empty unless the part is a thought.
std::string thought_text(const JsonField& part);

// Stands for media of this type, or throws kUnsupported.
std::string media_note(const JsonField& place, std::string_view type, Media media);

// An object's fields, without ids and without encoded or encrypted data at any depth.
Json readable_fields(const Json& item);
// A line that gives an item's type and its readable fields.
std::string describe_item(const Json& item);

// Whether an object that lacks its text has a string under a key other than `known`, as it would after a misspelling.
bool has_stray_text(const Json& object, std::initializer_list<std::string_view> known);

}  // namespace coppice
