#pragma once

#include <filesystem>
#include <optional>

#include "base/function_ref.h"
#include "text/json_field.h"

// Pictures in a conversation. The content of a normalised message that has any is a list of Chat Completions parts:
// texts, no two of them neighbours, and pictures as data.
namespace coppice {

// Throws as read_picture_header does.
Json picture_part(std::string_view file);
// The same for a `data:` address or bare Base64. Nothing if the text is neither, as the address of a page is.
std::optional<Json> picture_part_of_data(std::string_view text);
// The same for a path that the user gave. Its errors name that.
Json picture_part_of_path(const std::filesystem::path& path);

bool is_picture_part(const Json& part);
const std::string& data_address_of(const Json& picture_part);
std::string file_of_picture(const Json& picture_part);
bool has_pictures(const Json& messages);

// Adds a text, a picture's part or other content. `separator` goes between texts that are not empty.
void append_content(Json& content, Json more, std::string_view separator);
// Puts pictures' parts before a message's content.
void attach_pictures(Json& message, Json pictures);
// Makes a message's content a string, with a text in the place of each picture.
void replace_pictures(Json& message, FunctionRef<std::string(const Json& part)> text_for, std::string_view separator);
// With a note that tells the model that it was left out.
void replace_pictures_by_notes(Json& message);

// While a template is rendered, a picture is a text that no user can have written: a stand-in, and this many digits.
constexpr size_t kPictureNumberDigits = 8;
// For a template that has its own way to show one: each such text in a user's message becomes a part of its own, after
// one of the type "image".
void split_at_pictures(Json& messages, std::string_view stand_in);

}  // namespace coppice
