#include <algorithm>
#include <mutex>
#include <optional>

#include "base/apple/footprint.h"
#include "base/apple/sysctl.h"
#include "base/system.h"

namespace coppice {
namespace {

// The bytes that are free, or hold only what can be read again.
int64_t count_unneeded_bytes() {
  static const host_t host = ::mach_host_self();  // Each call would take another reference to it.
  const auto installed = static_cast<int64_t>(available_memory());
  vm_statistics64_data_t pages{};
  mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
  if (::host_statistics64(host, HOST_VM_INFO64, reinterpret_cast<host_info64_t>(&pages), &count) != KERN_SUCCESS) {
    return installed / 4 * 3;
  }
  // Speculative pages are counted both as free and as files'.
  const int64_t unneeded =
      int64_t{pages.free_count} - pages.speculative_count + pages.external_page_count + pages.purgeable_count;
  return std::min(unneeded * static_cast<int64_t>(vm_kernel_page_size), installed);
}

// macOS gives old counts to those who ask more than once a second. In between, this allows for our own changes.
int64_t unneeded_bytes() {
  static std::mutex mutex;
  static std::optional<Stopwatch> since_count;
  static int64_t with_ours = 0;
  const std::lock_guard lock(mutex);
  if (!since_count || since_count->seconds() > 1) {
    with_ours = count_unneeded_bytes() + own_footprint();
    since_count = Stopwatch();
  }
  return with_ours - own_footprint();
}

}  // namespace

uint64_t available_memory() { return read_sysctl<uint64_t>("hw.memsize"); }

// macOS compresses programs' memory well before its file cache is gone, so the page counts alone would seldom show a
// shortage. A warning of pressure, which can last all day on a small Mac, only widens the margin.
int64_t spare_memory() {
  constexpr int kWarning = 2;
  constexpr int kCritical = 4;
  const int pressure = read_sysctl<int>("kern.memorystatus_vm_pressure_level");
  const int64_t margin = int64_t{pressure == kWarning ? 1024 : 256} << 20;
  return pressure >= kCritical ? -margin : unneeded_bytes() - margin;
}

}  // namespace coppice
