#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

// What /proc and the control groups say that this process may use. `root` is "/" outside tests.
namespace coppice {

// The tightest CPU quota on this process's control group and its parents, rounded down to at least 1.
std::optional<int> cpu_quota(const std::filesystem::path& root);

// The tightest memory limit on this process's control group and its parents.
std::optional<uint64_t> memory_limit(const std::filesystem::path& root);

// As spare_memory.
int64_t spare_memory_under(const std::filesystem::path& root);

}  // namespace coppice
