#include "base/platform.h"

#include "base/file_error.h"
#include "base/windows/win32.h"
// These need windows.h.
#include <malloc.h>
#include <sddl.h>
#include <winternl.h>

#pragma GCC diagnostic ignored "-Warray-bounds"  // GCC 12 takes NtCurrentTeb() for a null pointer.

namespace coppice {
namespace {

// A manifest lifts the limit of 260 characters on paths only if an administrator has allowed it, and a library has no
// say in its program's. This bit is what that would set, and Go's runtime sets it in the same way.
[[maybe_unused]] const bool kTakesLongPaths = [] {
  constexpr size_t kFlagsOffset = 3;
  constexpr BYTE kIsLongPathAware = 0x80;
  reinterpret_cast<BYTE*>(NtCurrentTeb()->ProcessEnvironmentBlock)[kFlagsOffset] |= kIsLongPathAware;
  return true;
}();

using LocalMemory = std::unique_ptr<void, decltype(&::LocalFree)>;

}  // namespace

std::wstring win32::user_of(HANDLE process) {
  HANDLE token = nullptr;
  if (!::OpenProcessToken(process, TOKEN_QUERY, &token)) return {};
  const OwnedHandle owned(token);
  struct {
    TOKEN_USER head;
    std::array<std::byte, SECURITY_MAX_SID_SIZE> room;
  } user{};
  DWORD size = 0;
  wchar_t* text = nullptr;
  if (!::GetTokenInformation(token, TokenUser, &user, sizeof user, &size)) return {};
  if (!::ConvertSidToStringSidW(user.head.User.Sid, &text)) return {};
  const LocalMemory memory(text, ::LocalFree);
  return text;
}

namespace platform {

const char* const kBlasLibrary = "openblas.dll";
const char* const kBlasAdvice = "put OpenBLAS's openblas.dll beside the program";

// Large pages need a right that users do not have.
std::byte* map_pages(size_t size) {
  return static_cast<std::byte*>(::VirtualAlloc(nullptr, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE));
}

void unmap_pages(std::byte* start, size_t /*size*/) { ::VirtualFree(start, 0, MEM_RELEASE); }

void use_one_heap() {}  // There is only one.
void return_free_memory() { ::_heapmin(); }
void return_llvm_pages() {}

// Windows moves a program that is not in front to the efficiency cores, unless its threads opt out.
void prefer_fast_cores() {
  constexpr auto kPowerThrottling = static_cast<THREAD_INFORMATION_CLASS>(3);
  std::array<ULONG, 3> never_slowed = {1, 1, 0};  // Its version, that it speaks of speed, and that this is not cut.
  ::SetThreadInformation(::GetCurrentThread(), kPowerThrottling, never_slowed.data(), sizeof never_slowed);
}

int64_t process_id() { return ::GetCurrentProcessId(); }

std::tm local_time(std::time_t time) {
  std::tm local{};
  ::localtime_s(&local, &time);
  return local;
}

std::string variable(const char* name) {
  constexpr DWORD kLongestValue = 32768;
  std::wstring value(kLongestValue, L'\0');
  value.resize(::GetEnvironmentVariableW(win32::wide(name).c_str(), value.data(), kLongestValue));
  return win32::narrow(value);
}

void set_default_variable(const char* name, const char* value) {
  if (variable(name).empty()) ::_putenv_s(name, value);
}

std::filesystem::path data_folder() { return variable("LOCALAPPDATA"); }

// Hugging Face's tools look there on Windows too.
std::filesystem::path cache_folder() {
  if (std::filesystem::path named = variable("XDG_CACHE_HOME"); !named.empty()) return named;
  const std::filesystem::path home = variable("USERPROFILE");
  return home.empty() ? home : home / ".cache";
}

// A file system without owners, such as FAT, has no way to.
void make_private(const std::filesystem::path& folder) {
  const std::wstring rules = L"D:P(A;OICI;FA;;;SY)(A;OICI;FA;;;" + win32::user_of(::GetCurrentProcess()) + L")";
  PSECURITY_DESCRIPTOR descriptor = nullptr;
  if (!::ConvertStringSecurityDescriptorToSecurityDescriptorW(rules.c_str(), SDDL_REVISION_1, &descriptor, nullptr))
    fail_to("protect", folder, win32::last_error());
  const LocalMemory memory(descriptor, ::LocalFree);
  if (!::SetFileSecurityW(folder.c_str(), DACL_SECURITY_INFORMATION, descriptor) &&
      ::GetLastError() != ERROR_NOT_SUPPORTED)
    fail_to("protect", folder, win32::last_error());
}

std::string certificates_file() { return {}; }

// It lies beside our own program or library.
void* library_function(const char* library, const char* name) {
  constexpr DWORD kLongestPath = 32768;
  HMODULE own = nullptr;
  ::GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
                       kBlasAdvice, &own);
  std::wstring file(kLongestPath, L'\0');
  file.resize(::GetModuleFileNameW(own, file.data(), kLongestPath));
  HMODULE loaded = ::LoadLibraryExW(std::filesystem::path(file).replace_filename(library).c_str(), nullptr,
                                    LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  return loaded != nullptr ? reinterpret_cast<void*>(::GetProcAddress(loaded, name)) : nullptr;
}

ArmFeatures arm_features() { return {}; }

}  // namespace platform
}  // namespace coppice
