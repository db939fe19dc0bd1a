#pragma once

#define NOGDI
#define WIN32_LEAN_AND_MEAN
#include <winsock2.h>
// It must follow winsock2.h.
#include <windows.h>

#include <memory>
#include <string>
#include <string_view>
#include <system_error>

namespace coppice::win32 {

inline std::string narrow(std::wstring_view text) {
  std::string out(3 * text.size(), '\0');
  out.resize(::WideCharToMultiByte(CP_UTF8, 0, text.data(), static_cast<int>(text.size()), out.data(),
                                   static_cast<int>(out.size()), nullptr, nullptr));
  return out;
}

inline std::wstring wide(std::string_view text) {
  std::wstring out(text.size(), L'\0');
  out.resize(::MultiByteToWideChar(CP_UTF8, 0, text.data(), static_cast<int>(text.size()), out.data(),
                                   static_cast<int>(out.size())));
  return out;
}

inline std::error_code last_error() { return {static_cast<int>(::GetLastError()), std::system_category()}; }

// It may be null, or INVALID_HANDLE_VALUE.
struct CloseIfOpen {
  void operator()(HANDLE handle) const {
    if (handle != INVALID_HANDLE_VALUE) ::CloseHandle(handle);
  }
};
using OwnedHandle = std::unique_ptr<void, CloseIfOpen>;

// As "S-1-5-21-...". Empty if the system does not say.
std::wstring user_of(HANDLE process);

}  // namespace coppice::win32
