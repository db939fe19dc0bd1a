#include "engine/prefix_folders.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "base/platform.h"

namespace coppice {

void PrefixFolders::create(const std::string& name) const {
  create_directories(root_);
  platform::make_private(root_);
  create_directory(path_of(name));
}

// Other processes add and remove files meanwhile.
uint64_t PrefixFolders::make_room(uint64_t wanted, uint64_t limit,
                                  const std::vector<std::filesystem::path>& kept) const {
  constexpr uint64_t kLeftFree = uint64_t{1} << 30;
  const std::set<std::filesystem::path> spared(kept.begin(), kept.end());
  std::vector<std::tuple<std::filesystem::file_time_type, std::filesystem::path, uint64_t>> others;
  uint64_t used = 0;
  std::error_code gone;
  for (const auto& folder : std::filesystem::directory_iterator(root_)) {
    for (const auto& file : std::filesystem::directory_iterator(folder, gone)) {
      const uint64_t bytes = file.file_size(gone);
      if (gone) continue;
      used += bytes;
      if (!spared.contains(file.path())) others.emplace_back(file.last_write_time(gone), file.path(), bytes);
    }
  }
  const uint64_t on_disk = used + space(root_).available;
  limit = std::min(limit, on_disk - std::min(on_disk, kLeftFree));
  std::ranges::sort(others);
  for (const auto& [time, path, bytes] : others) {
    if (used + wanted <= limit) break;
    if (std::filesystem::remove(path, gone)) used -= bytes;
  }
  return std::min(wanted, limit - std::min(used, limit));
}

}  // namespace coppice
