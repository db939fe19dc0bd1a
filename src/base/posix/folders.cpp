#include "base/platform.h"

// As the XDG specification has them, on macOS too.
namespace coppice::platform {
namespace {

std::filesystem::path xdg_folder(const char* name, const char* below_home) {
  if (std::filesystem::path named = variable(name); named.is_absolute()) return named;
  const std::filesystem::path home = variable("HOME");
  return home.empty() ? home : home / below_home;
}

}  // namespace

std::filesystem::path data_folder() { return xdg_folder("XDG_DATA_HOME", ".local/share"); }
std::filesystem::path cache_folder() { return xdg_folder("XDG_CACHE_HOME", ".cache"); }

}  // namespace coppice::platform
