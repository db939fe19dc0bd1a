#include "base/linux/limits.h"

#include <algorithm>
#include <fstream>
#include <string>

#include "base/system.h"

namespace coppice {
namespace {

// Reads one control group's quota, in either version's files. "max" and -1 mean none.
std::optional<int> group_quota(const std::filesystem::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::clamp<int64_t>(quota / period, 1, 1 << 20));
}

std::optional<uint64_t> group_memory_limit(const std::filesystem::path& group) {
  for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
    if (uint64_t limit = 0; std::ifstream(group / file) >> limit) return limit;
  }
  return std::nullopt;
}

// The number after the first of these words in a file of "word number" lines.
std::optional<int64_t> listed_number(const std::filesystem::path& file, std::initializer_list<std::string_view> words) {
  std::ifstream stream(file);
  for (std::string word; stream >> word;) {
    if (int64_t number = 0; std::ranges::count(words, word) > 0 && stream >> number) return number;
  }
  return std::nullopt;
}

// The page cache does not count as used, since it gives way.
std::optional<int64_t> group_spare_memory(const std::filesystem::path& group) {
  constexpr int64_t kMargin = int64_t{24} << 20;
  const std::optional<uint64_t> limit = group_memory_limit(group);
  if (!limit) return std::nullopt;
  const int64_t used = listed_number(group / "memory.stat", {"anon", "total_rss"}).value_or(0);
  return static_cast<int64_t>(std::min<uint64_t>(*limit, INT64_MAX)) - used - kMargin;
}

template <class Limit>
std::optional<Limit> tightest_limit(const std::filesystem::path& root,
                                    std::optional<Limit> (*read)(const std::filesystem::path& group)) {
  std::optional<Limit> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // Lines read "ID:CONTROLLERS:/PATH"; version 2 names no controllers.
    const size_t first = line.find(':');
    const size_t second = line.find(":/", first + 1);
    if (second == std::string::npos) continue;
    const auto mount = root / "sys/fs/cgroup" / line.substr(first + 1, second - first - 1);
    for (std::filesystem::path group = line.substr(second + 2);; group = group.parent_path()) {
      if (const auto limit = read(mount / group)) tightest = std::min(*limit, tightest.value_or(*limit));
      if (!group.has_relative_path()) break;
    }
  }
  return tightest;
}

}  // namespace

std::optional<int> cpu_quota(const std::filesystem::path& root) { return tightest_limit(root, group_quota); }

std::optional<uint64_t> memory_limit(const std::filesystem::path& root) {
  return tightest_limit(root, group_memory_limit);
}

int64_t spare_memory_under(const std::filesystem::path& root) {
  constexpr int64_t kMargin = int64_t{256} << 20;
  const std::optional<int64_t> kib = listed_number(root / "proc/meminfo", {"MemAvailable:"});
  // Where the system does not say, a quarter of the memory is left to it.
  const int64_t spare = kib ? *kib * 1024 - kMargin : static_cast<int64_t>(available_memory() / 4 * 3);
  return std::min(spare, tightest_limit(root, group_spare_memory).value_or(spare));
}

}  // namespace coppice
