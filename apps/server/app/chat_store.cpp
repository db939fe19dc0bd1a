#include "server/app/chat_store.h"

#include <thread>

#include "base/error.h"
#include "base/platform.h"
#include "base/random_id.h"
#include "engine/prefix_folders.h"
#include "server/app/chat_search.h"
#include "server/app/json_fields.h"
#include "server/wire.h"
#include "store/store.h"
#include "text/chat_request.h"
#include "text/json_field.h"

namespace coppice::server {
namespace {

constexpr size_t kMaxChatBytes = 64 << 20;
constexpr size_t kListedTitleBytes = 512;

void check_version(const JsonField& chat, const std::filesystem::path& path) {
  if (chat["version"].integer(1, INT32_MAX) > ChatStore::kVersion)
    fail(ErrorKind::kUnsupported, "{} needs a newer Coppice", path.string());
}

void check_chat(const JsonField& chat) {
  chat["title"].string();
  chat["revision"].integer(0, INT32_MAX);
  for (const JsonField& message : chat["messages"].list()) message["role"].string(), message["content"].string();
}

void write_to_disk(const std::filesystem::path& path, std::string_view text) {
  const File file = File::open_to_write(path);
  file.write_at(0, std::as_bytes(std::span(text)));
  file.sync();
}

}  // namespace

ChatStore::ChatStore() : folder_(Store::default_home() / "chats") {}

std::filesystem::path ChatStore::path_of(const std::string& id) const {
  if (!is_chat_id(id)) {
    fail(ErrorKind::kInvalidArgument, "a chat's id is 1 to 64 letters, digits and hyphens");
  }
  return folder_ / (id + ".json");
}

// Held from reading a chat's revision until its file has been replaced. Readers hold it too, since Windows neither
// replaces nor removes a file that is open.
File ChatStore::lock() const {
  create_directories(folder_);
  platform::make_private(folder_);
  File file = File::open_to_write(folder_ / ".lock");
  while (!file.try_lock()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return file;
}

std::vector<std::filesystem::directory_entry> ChatStore::files() const {
  std::vector<std::filesystem::directory_entry> found;
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(folder_, missing)) {
    if (entry.path().extension() == ".json") found.push_back(entry);
  }
  return found;
}

uint64_t ChatStore::bytes_of(const std::string& id) const {
  const std::filesystem::path path = path_of(id);
  if (!exists(path)) throw HttpError(404, "there is no chat " + id);
  const uint64_t bytes = file_size(path);
  if (bytes > kMaxChatBytes)
    fail(ErrorKind::kInvalidArgument, "{} is larger than the limit of {} bytes", path.string(), kMaxChatBytes);
  return bytes;
}

uint64_t ChatStore::most_bytes() const {
  uint64_t most = 0;
  for (const auto& entry : files()) {
    std::error_code gone;
    if (const uint64_t bytes = entry.file_size(gone); !gone) most = std::max(most, bytes);
  }
  return most;
}

std::string ChatStore::read(const std::string& id) const {
  const File locked = lock();
  return read_file(path_of(id), kMaxChatBytes);
}

Json ChatStore::parse(const std::string& id, std::string_view text) const {
  const std::filesystem::path path = path_of(id);
  Json chat = parse_json(text, path.string());
  const JsonField field(chat, path.string());
  check_version(field, path);
  check_chat(field);
  return chat;
}

Json ChatStore::list(const ChatSearch* search) const {
  Json chats = Json::array();
  if (!exists(folder_)) return chats;
  const File locked = lock();
  std::multimap<std::filesystem::file_time_type, Json, std::greater<>> found;
  for (const auto& entry : files()) {
    const std::string id = entry.path().stem().string();
    Json chat = {{"id", id}, {"title", "Unreadable chat " + id}};  // Opening it says why.
    try {
      chat["title"] =
          JsonField(read_json_fields(entry.path(), {"title"}), "")["title"].string().substr(0, kListedTitleBytes);
      if (search != nullptr) chat["excerpt"] = search->find_in_file(entry.path());
    } catch (const std::exception&) {
    }
    std::error_code gone;
    if (search == nullptr || !chat["excerpt"].is_null()) found.emplace(entry.last_write_time(gone), std::move(chat));
  }
  for (auto& [time, chat] : found) chats.push_back(std::move(chat));
  return chats;
}

int64_t ChatStore::save(const std::string& id, Json chat) const {
  check_chat(JsonField(chat, ""));
  const std::filesystem::path path = path_of(id);
  const File locked = lock();
  if (exists(path)) {
    const Json stored = read_json_fields(path, {"version", "revision"});
    const JsonField field(stored, path.string());
    check_version(field, path);
    if (field["revision"].json() != chat["revision"]) throw HttpError(409, "this chat was changed in another window");
  }
  const int64_t revision = chat["revision"].get<int64_t>() + 1;
  // What listing and saving look for comes first.
  Json ordered = {{"version", kVersion}, {"revision", revision}, {"title", std::move(chat["title"])}};
  auto& fields = ordered.get_ref<Json::object_t&>();
  fields.reserve(fields.size() + chat.size());
  for (auto& [key, value] : chat.get_ref<Json::object_t&>()) {
    if (key != "version" && key != "revision" && key != "title") fields.emplace_back(key, std::move(value));
  }

  const std::filesystem::path temporary = folder_ / (random_id(12) + ".tmp");
  try {
    write_to_disk(temporary, json_text(ordered));
    PrefixFolders(folder_.parent_path()).create(PrefixFolders::of_chat(id));
    replace_file(temporary, path);
    File::open_to_read(folder_).sync();
  } catch (const std::exception&) {
    std::error_code ignored;
    std::filesystem::remove(temporary, ignored);
    throw;
  }
  return revision;
}

void ChatStore::remove(const std::string& id) const {
  const std::filesystem::path path = path_of(id);
  const File locked = lock();
  PrefixFolders(folder_.parent_path()).remove(PrefixFolders::of_chat(id));
  std::filesystem::remove(path);
}

}  // namespace coppice::server
