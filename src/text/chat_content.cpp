#include "text/chat_content.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/chat_pictures.h"

namespace coppice {
namespace {

bool is_thought_type(std::string_view type) {
  return type == "thinking" || type == "redacted_thinking" || type == "reasoning";
}

bool is_media_type(std::string_view type) {
  constexpr std::string_view kWords[] = {"image", "audio", "video", "file", "document", "screenshot", "upload"};
  return std::ranges::any_of(kWords, [&](std::string_view word) { return type.find(word) != std::string_view::npos; });
}

bool is_picture_type(std::string_view type) {
  return type == "image" || type == "image_url" || type == "input_image" || type == "computer_screenshot";
}

// Each protocol has its own place for it.
JsonField picture_data_in(const JsonField& part) {
  for (const char* key : {"image_url", "source", "data", "image", "url"}) {
    JsonField field = part[key];
    if (field.json().is_object()) return field[field["data"].given() ? "data" : "url"];
    if (field.given()) return field;
  }
  return part;
}

void append_separated(std::string& text, std::string_view more, std::string_view separator) {
  if (!text.empty() && !more.empty()) text += separator;
  text += more;
}

// Anthropic's documents and search results have a heading above their text.
std::string headed_text(const JsonField& block, const std::string& body) {
  std::string text;
  for (const char* key : {"title", "source", "context"}) {
    if (block[key].json().is_string()) append_separated(text, block[key].string(), "\n");
  }
  append_separated(text, body, "\n\n");
  return text;
}

// A word of this length is encoded data. It would fill the window and tell the model nothing.
bool is_encoded_data(const Json& value) {
  constexpr size_t kLongestWord = 512;
  if (!value.is_string()) return false;
  const auto& text = value.get_ref<const std::string&>();
  return text.size() > kLongestWord && text.find_first_of(" \n") == std::string::npos;
}

bool is_bookkeeping(std::string_view key) {
  constexpr std::string_view kKeys[] = {"type", "id", "call_id", "tool_use_id", "cache_control", "caller"};
  return std::ranges::count(kKeys, key) > 0;
}

Json readable_value(const Json& value, bool is_outermost) {
  if (is_encoded_data(value)) return "[data]";
  if (value.is_primitive()) return value;
  Json result(value.type());
  if (value.is_array()) {
    for (const Json& item : value) result.push_back(readable_value(item, false));
    return result;
  }
  auto& fields = result.get_ref<Json::object_t&>();
  fields.reserve(value.size());
  for (const auto& [key, field] : value.get_ref<const Json::object_t&>()) {
    const bool is_secret = key.starts_with("encrypted_") || key == "signature" || key == "authorization";
    if (is_secret || field.is_null() || (is_outermost && is_bookkeeping(key))) continue;
    fields.emplace_back(key, readable_value(field, false));
  }
  return result;
}

}  // namespace

std::string part_text(const JsonField& part, Media media) {
  if (part.json().is_string()) return part.string();
  if (!part.json().is_object() || !part["type"].json().is_string()) {
    return part.json().contains("text") ? part["text"].string() : json_text(readable_value(part.json(), false));
  }
  const std::string& type = part["type"].string();
  if (is_thought_type(type)) return "";
  if (type.ends_with("text") || type == "refusal") {
    const JsonField text = part[type == "refusal" ? "refusal" : "text"];
    // Some clients leave out every empty string.
    return text.given() || has_stray_text(part.json(), {"type"}) ? text.string() : "";
  }
  if (type == "tool_reference") return part["tool_name"].string();
  if (type == "search_result" || type == "compaction") {
    return headed_text(part, content_text(part["content"], media, "\n\n"));
  }
  if (type == "document" && part["source"].json().is_object()) {
    const JsonField source = part["source"];
    if (source["type"].json() == "text") return headed_text(part, source["data"].string());
    if (source["type"].json() == "content") return headed_text(part, content_text(source["content"], media, "\n\n"));
  }
  return is_media_type(type) ? media_note(part, type, media) : describe_item(part.json());
}

std::string content_text(const JsonField& content, Media media, std::string_view separator) {
  if (!content.given()) return "";
  if (content.json().is_string() || content.json().is_object()) return part_text(content, media);
  if (!content.json().is_array()) content.expected("a string, null or a list of parts");
  std::string text;
  for (const JsonField& part : content.list()) {
    if (part.given()) append_separated(text, part_text(part, media), separator);
  }
  return text;
}

Json picture_content(const JsonField& data, Media media) {
  try {
    if (auto part = data.json().is_string() ? picture_part_of_data(data.string()) : std::nullopt)
      return std::move(*part);
  } catch (const Error& error) {
    if (media == Media::kRefuse) data.invalid(error.what());
    return fmt::format("[Image omitted: {}]", error.what());
  }
  if (media == Media::kRefuse) data.unsupported("a picture that is not sent as Base64 data");
  return "[Image omitted: it was not sent as data]";
}

Json part_content(const JsonField& part, Media media) {
  const bool has_type = part.json().is_object() && part["type"].json().is_string();
  return has_type && is_picture_type(part["type"].string()) ? picture_content(picture_data_in(part), media)
                                                            : Json(part_text(part, media));
}

Json read_content(const JsonField& content, Media media, std::string_view separator) {
  if (!content.json().is_structured()) return content_text(content, media, separator);
  Json result = "";
  for (const JsonField& part : content.json().is_array() ? content.list() : std::vector{content}) {
    if (part.given()) append_content(result, part_content(part, media), separator);
  }
  return result;
}

std::string thought_text(const JsonField& part) {
  if (!part.json().is_object() || !part["type"].json().is_string() || !is_thought_type(part["type"].string()))
    return "";
  for (const char* key : {"thinking", "reasoning", "text"}) {
    if (part[key].given()) return content_text(part[key], Media::kNote, "");
  }
  return "";
}

std::string media_note(const JsonField& place, std::string_view type, Media media) {
  if (media == Media::kRefuse) place.unsupported(fmt::format("content of type '{:.40}'", type));
  const auto names = [&](std::string_view word) { return type.find(word) != std::string_view::npos; };
  return fmt::format("[{} omitted: only text can be read here]", names("image") || names("screenshot") ? "Image"
                                                                 : names("audio")                      ? "Audio"
                                                                 : names("video")                      ? "Video"
                                                                                                       : "File");
}

Json readable_fields(const Json& item) { return readable_value(item, true); }

std::string describe_item(const Json& item) {
  const Json fields = readable_fields(item);
  return fmt::format("[{}]{}", item["type"].get_ref<const std::string&>(),
                     fields.empty() ? "" : " " + json_text(fields));
}

bool has_stray_text(const Json& object, std::initializer_list<std::string_view> known) {
  return std::ranges::any_of(object.get_ref<const Json::object_t&>(), [&](const auto& field) {
    return field.second.is_string() && field.second != "" && std::ranges::count(known, field.first) == 0;
  });
}

}  // namespace coppice
