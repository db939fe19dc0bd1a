#pragma once

#include <filesystem>

#include "base/file.h"
#include "base/json.h"

namespace coppice::server {

// The page's chats, a JSON file each, in the store's folder. An id is 1 to 64 letters, digits and hyphens.
// Any number of threads and processes may use one folder at once.
class ChatStore {
 public:
  static constexpr int kVersion = 1;

  ChatStore();

  // Their ids and titles, the last changed first. It reads each file only as far as its title.
  Json list() const;
  File open(const std::string& id) const;
  // Throws, naming the file, unless its text is a chat that this version can use.
  static void check(std::string_view text, const std::filesystem::path& path);
  // The file is replaced only once the new one is on the disk. Returns the chat's new revision. If its "revision" is
  // not that of the file, another page has saved it since: that is a 409.
  int64_t save(const std::string& id, Json chat) const;
  void remove(const std::string& id) const;

 private:
  std::filesystem::path path_of(const std::string& id) const;
  File lock() const;

  std::filesystem::path folder_;
};

}  // namespace coppice::server
