#include "base/apple/footprint.h"
#include "base/apple/sysctl.h"
#include "base/platform.h"
#include "base/system.h"

extern "C" size_t os_proc_available_memory();  // As in os/proc.h, which hides it from a check with macOS's headers.

// An app is ended when it passes its own limit of memory, and may write only in its sandbox.
namespace coppice {

uint64_t available_memory() {
  const size_t left = os_proc_available_memory();
  return left > 0 ? left + own_footprint() : read_sysctl<uint64_t>("hw.memsize");  // The simulator has no limit.
}

int64_t spare_memory() {
  constexpr int64_t kMargin = int64_t{128} << 20;
  return static_cast<int64_t>(available_memory()) - own_footprint() - kMargin;
}

namespace platform {

std::filesystem::path data_folder() { return std::filesystem::path(variable("HOME")) / "Library/Application Support"; }
std::filesystem::path cache_folder() { return std::filesystem::path(variable("HOME")) / "Library/Caches"; }

}  // namespace platform
}  // namespace coppice
