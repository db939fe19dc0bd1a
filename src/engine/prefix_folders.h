#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace coppice {

// Where stored prefixes lie: a folder for each saved chat and one for all other texts, under one limit of size.
class PrefixFolders {
 public:
  static constexpr uint64_t kUsualBytes = uint64_t{8} << 30;
  static constexpr const char* kShared = "shared";

  explicit PrefixFolders(const std::filesystem::path& home) : root_(home / "prefixes") {}

  static std::string of_chat(const std::string& id) { return "chat-" + id; }
  std::filesystem::path path_of(const std::string& name) const { return root_ / name; }
  // Only its owner can enter it. Nothing is stored for a folder that is not there.
  void create(const std::string& name) const;
  void remove(const std::string& name) const { remove_all(path_of(name)); }

  // Removes the files that were used longest ago, but none of `kept`, until `wanted` more bytes fit the limit and leave
  // the disk some room. Returns how many do fit.
  uint64_t make_room(uint64_t wanted, uint64_t limit, const std::vector<std::filesystem::path>& kept) const;

 private:
  std::filesystem::path root_;
};

}  // namespace coppice
