#include "text/chat_pictures.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/base64.h"
#include "base/error.h"
#include "base/file.h"
#include "format/picture_header.h"

namespace coppice {
namespace {

constexpr size_t kMaxPictureFileBytes = size_t{64} << 20;

Json text_part(std::string_view text) { return {{"type", "text"}, {"text", text}}; }

}  // namespace

Json picture_part(std::string_view file) {
  Json part = {{"type", "image_url"}};
  std::string address = fmt::format("data:{};base64,", read_picture_header(file).media_type());
  part["image_url"]["url"] = std::move(address += encode_base64(file));
  return part;
}

std::optional<Json> picture_part_of_data(std::string_view text) {
  const bool is_address = text.starts_with("data:");
  const std::optional<std::string> file = decode_base64(is_address ? text.substr(text.find(',') + 1) : text);
  if (!file && is_address) fail(ErrorKind::kInvalidArgument, "the picture's data is not Base64");
  return file ? std::optional(picture_part(*file)) : std::nullopt;
}

Json picture_part_of_path(const std::filesystem::path& path) {
  const std::string file = read_file(path, kMaxPictureFileBytes);
  try {
    return picture_part(file);
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", path.string(), error.what());
  }
}

bool is_picture_part(const Json& part) { return part.contains("image_url"); }

const std::string& data_address_of(const Json& picture_part) {
  return picture_part["image_url"]["url"].get_ref<const std::string&>();
}

std::string file_of_picture(const Json& picture_part) {
  const std::string_view address = data_address_of(picture_part);
  return decode_base64(address.substr(address.find(',') + 1)).value();
}

bool has_pictures(const Json& messages) {
  return std::any_of(messages.begin(), messages.end(),
                     [](const Json& message) { return message["content"].is_array(); });
}

void append_content(Json& content, Json more, std::string_view separator) {  // NOLINT(misc-no-recursion): once.
  if (more.is_array()) {
    for (Json& part : more) append_content(content, std::move(is_picture_part(part) ? part : part["text"]), separator);
  } else if (more.is_object()) {
    if (content.is_string()) {
      const std::string text = content;
      content = Json::array();
      if (!text.empty()) content.push_back(text_part(text));
    }
    content.push_back(std::move(more));
  } else if (auto& added = more.get_ref<std::string&>(); !added.empty()) {
    if (content.is_array() && is_picture_part(content.back())) content.push_back(text_part(""));
    auto& text = (content.is_string() ? content : content.back()["text"]).get_ref<std::string&>();
    if (text.empty()) return text.swap(added);
    text.append(separator).append(added);
  }
}

void attach_pictures(Json& message, Json pictures) {
  Json content = "";
  append_content(content, std::move(pictures), "");
  append_content(content, std::move(message["content"]), "");
  message["content"] = std::move(content);
}

void replace_pictures(Json& message, FunctionRef<std::string(const Json& part)> text_for, std::string_view separator) {
  Json& content = message["content"];
  if (content.is_string()) return;
  for (Json& part : std::exchange(content, ""))
    append_content(content, is_picture_part(part) ? Json(text_for(part)) : std::move(part["text"]), separator);
}

void replace_pictures_by_notes(Json& message) {
  replace_pictures(
      message, [](const Json& /*part*/) { return "[Image omitted: only text can be read here]"; }, "\n\n");
}

void split_at_pictures(Json& messages, std::string_view stand_in) {
  const size_t size = stand_in.size() + kPictureNumberDigits;
  for (Json& message : messages) {
    const Json& content = message["content"];
    std::string_view rest = (content.is_string() ? content : content[0]["text"]).get_ref<const std::string&>();
    if (message["role"] != "user" || rest.find(stand_in) == std::string_view::npos) continue;
    Json parts = Json::array();
    while (!rest.empty()) {
      const size_t found = rest.find(stand_in);
      if (found == 0) parts.push_back({{"type", "image"}});
      const std::string_view text = rest.substr(0, found == 0 ? size : found);
      parts.push_back(text_part(text));
      rest.remove_prefix(text.size());
    }
    message["content"] = std::move(parts);
  }
}

}  // namespace coppice
