// std::filesystem lists a folder through these three. mingw-w64's own cannot take a path of over 260 characters.
#include <dirent.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <utility>

#include "base/windows/win32.h"

namespace {

struct Listing {
  HANDLE search = INVALID_HANDLE_VALUE;
  WIN32_FIND_DATAW found{};
  bool is_first = true;  // Starting the search has found it.
  _wdirent entry{};
};

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming, cert-dcl37-c, cert-dcl51-cpp)
_WDIR* _wopendir(const wchar_t* folder) {
  auto listing = std::make_unique<Listing>();
  if (*folder != L'\0')
    listing->search = ::FindFirstFileW((std::filesystem::path(folder) / "*").c_str(), &listing->found);
  if (listing->search != INVALID_HANDLE_VALUE) return reinterpret_cast<_WDIR*>(listing.release());
  errno = ::GetLastError() == ERROR_ACCESS_DENIED ? EACCES : ::GetLastError() == ERROR_DIRECTORY ? ENOTDIR : ENOENT;
  return nullptr;
}

_wdirent* _wreaddir(_WDIR* folder) {
  Listing& listing = *reinterpret_cast<Listing*>(folder);
  if (!std::exchange(listing.is_first, false) && !::FindNextFileW(listing.search, &listing.found)) {
    errno = ::GetLastError() == ERROR_NO_MORE_FILES ? 0 : EIO;
    return nullptr;
  }
  std::ranges::copy(listing.found.cFileName, listing.entry.d_name);
  return &listing.entry;
}

int _wclosedir(_WDIR* folder) {
  const std::unique_ptr<Listing> listing(reinterpret_cast<Listing*>(folder));
  return ::FindClose(listing->search) ? 0 : -1;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming, cert-dcl37-c, cert-dcl51-cpp)
