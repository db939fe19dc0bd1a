#include "server/app/chat_store.h"

#include <mutex>

#include "base/error.h"
#include "base/file.h"
#include "base/random_id.h"
#include "server/wire.h"
#include "store/store.h"
#include "text/json_field.h"

namespace coppice::server {
namespace {

constexpr size_t kMaxChatBytes = 64 << 20;

void check_chat(const JsonField& chat) {
  chat["title"].string();
  chat["revision"].integer(0, INT32_MAX);
  for (const JsonField& message : chat["messages"].list()) message["role"].string(), message["content"].string();
}

}  // namespace

ChatStore::ChatStore() : folder_(Store::default_home() / "chats") {}

std::filesystem::path ChatStore::path_of(const std::string& id) const {
  const auto is_plain = [](unsigned char symbol) { return std::isalnum(symbol) != 0 || symbol == '-'; };
  if (id.empty() || id.size() > 64 || !std::ranges::all_of(id, is_plain)) {
    fail(ErrorKind::kInvalidArgument, "a chat's id is 1 to 64 letters, digits and hyphens");
  }
  return folder_ / (id + ".json");
}

Json ChatStore::read(const std::string& id) const {
  const std::filesystem::path path = path_of(id);
  if (!exists(path)) throw HttpError(404, "there is no chat " + id);
  Json chat = parse_json(read_file(path, kMaxChatBytes), path.string());
  const JsonField field(chat, path.string());
  if (field["version"].integer(1, INT32_MAX) > kVersion)
    fail(ErrorKind::kUnsupported, "{} needs a newer Coppice", path.string());
  check_chat(field);
  return chat;
}

Json ChatStore::list() const {
  std::multimap<std::filesystem::file_time_type, Json, std::greater<>> found;
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(folder_, missing)) {
    if (entry.path().extension() != ".json") continue;
    const std::string id = entry.path().stem().string();
    Json title = "Unreadable chat " + id;  // Opening it says why.
    try {
      title = read(id)["title"];
    } catch (const std::exception&) {
    }
    found.emplace(entry.last_write_time(missing), Json{{"id", id}, {"title", std::move(title)}});
  }
  Json chats = Json::array();
  for (auto& [time, chat] : found) chats.push_back(std::move(chat));
  return chats;
}

int64_t ChatStore::save(const std::string& id, Json chat) const {
  check_chat(JsonField(chat, ""));
  const std::filesystem::path path = path_of(id);
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (exists(path) && read(id)["revision"] != chat["revision"])
    throw HttpError(409, "this chat was changed in another window");
  const int64_t revision = chat["revision"].get<int64_t>() + 1;
  chat.update({{"version", kVersion}, {"revision", revision}});
  if (create_directories(folder_)) permissions(folder_, std::filesystem::perms::owner_all);

  const std::filesystem::path temporary = folder_ / (random_id(12) + ".tmp");
  try {
    const std::string text = json_text(chat);
    const File file = File::open_to_write(temporary);
    file.write_at(0, std::as_bytes(std::span(text)));
    file.sync();
    rename(temporary, path);
  } catch (const std::exception&) {
    std::error_code ignored;
    std::filesystem::remove(temporary, ignored);
    throw;
  }
  return revision;
}

void ChatStore::remove(const std::string& id) const { std::filesystem::remove(path_of(id)); }

}  // namespace coppice::server
