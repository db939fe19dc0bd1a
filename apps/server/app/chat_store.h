#pragma once

#include <filesystem>
#include <vector>

#include "base/file.h"
#include "base/json.h"

namespace coppice::server {

class ChatSearch;

// The chats of the page and of `coppice chat`, a JSON file each, in the store's folder. An id is 1 to 64 letters,
// digits and hyphens. Any number of threads and processes may use one folder at once.
class ChatStore {
 public:
  static constexpr int kVersion = 1;

  ChatStore();

  // Their ids and titles, the last changed first. It reads each file only as far as its title. With a search, it lists
  // only those that match, each with its "excerpt".
  Json list(const ChatSearch* search = nullptr) const;
  // The sizes of one chat's file, and of the largest.
  uint64_t bytes_of(const std::string& id) const;
  uint64_t most_bytes() const;
  std::string read(const std::string& id) const;
  // Throws, naming the file, unless the text that was read is a chat that this version can use.
  Json parse(const std::string& id, std::string_view text) const;
  // The file is replaced only once the new one is on the disk. Returns the chat's new revision. If its "revision" is
  // not that of the file, another page has saved it since: that is a 409.
  int64_t save(const std::string& id, Json chat) const;
  void remove(const std::string& id) const;

 private:
  std::filesystem::path path_of(const std::string& id) const;
  std::vector<std::filesystem::directory_entry> files() const;
  File lock() const;

  std::filesystem::path folder_;
};

}  // namespace coppice::server
