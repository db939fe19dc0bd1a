#include "base/file.h"

#include <cstring>
#include <vector>

#include "base/file_error.h"
#include "base/windows/win32.h"

namespace coppice {
namespace {

using win32::last_error;

// As on other systems, an open file can be written, renamed and removed.
constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
// A lock stops others from reading what it covers, so it lies past the end of any file.
constexpr uint64_t kLockOffset = uint64_t{1} << 62;

HANDLE native(intptr_t handle) { return reinterpret_cast<HANDLE>(handle); }

// Without overlapping, threads that share a handle would read in turn. Backup semantics let a folder be opened.
HANDLE open_path(const std::filesystem::path& path, DWORD access, DWORD disposition = OPEN_EXISTING) {
  return ::CreateFileW(path.c_str(), access, kShareAll, nullptr, disposition,
                       FILE_FLAG_OVERLAPPED | FILE_FLAG_BACKUP_SEMANTICS, nullptr);
}

// Starts an operation at that offset and waits for it. On failure, -1 with the last error set.
template <class Start>
int64_t at_offset(HANDLE file, uint64_t offset, const Start& start) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  place.hEvent = ::CreateEventW(nullptr, TRUE, FALSE, nullptr);
  if (place.hEvent == nullptr) return -1;
  DWORD count = 0;
  const bool is_done =
      (start(&place) || ::GetLastError() == ERROR_IO_PENDING) && ::GetOverlappedResult(file, &place, &count, TRUE);
  const DWORD error = ::GetLastError();
  ::CloseHandle(place.hEvent);
  ::SetLastError(error);
  return is_done || error == ERROR_HANDLE_EOF ? int64_t{count} : -1;
}

int64_t read_from(HANDLE file, uint64_t offset, std::span<std::byte> out) {
  return at_offset(file, offset, [&](OVERLAPPED* place) {
    return ::ReadFile(file, out.data(), static_cast<DWORD>(out.size()), nullptr, place);
  });
}

// Wine takes any alignment, so tests there would not show a fault that Windows does.
int64_t read_unbuffered(HANDLE file, uint64_t offset, std::span<std::byte> out) {
  if ((offset | out.size() | reinterpret_cast<uintptr_t>(out.data())) % File::kDirectAlignment != 0) {
    throw std::logic_error("an unbuffered read is not aligned");
  }
  return read_from(file, offset, out);
}

FILE_STANDARD_INFO sizes_of(intptr_t handle, const std::filesystem::path& path) {
  FILE_STANDARD_INFO info{};
  if (!::GetFileInformationByHandleEx(native(handle), FileStandardInfo, &info, sizeof info))
    fail_to("measure", path, last_error());
  return info;
}

// It replaces even a file that is open, but only NTFS and ReFS have it.
bool rename_as_posix_does(const std::filesystem::path& from, const std::filesystem::path& to) {
  constexpr auto kRenameInfoEx = static_cast<FILE_INFO_BY_HANDLE_CLASS>(22);
  constexpr DWORD kReplaceEvenIfOpen = 3;
  const std::wstring name = absolute(to).native();
  std::vector<std::byte> bytes(sizeof(FILE_RENAME_INFO) + sizeof(wchar_t) * name.size());
  auto* info = reinterpret_cast<FILE_RENAME_INFO*>(bytes.data());
  std::memcpy(bytes.data(), &kReplaceEvenIfOpen, sizeof kReplaceEvenIfOpen);  // Older headers lack the field.
  info->FileNameLength = static_cast<DWORD>(sizeof(wchar_t) * name.size());
  std::memcpy(&bytes[offsetof(FILE_RENAME_INFO, FileName)], name.data(), info->FileNameLength);
  const win32::OwnedHandle file(open_path(from, DELETE));
  return file.get() != INVALID_HANDLE_VALUE &&
         ::SetFileInformationByHandle(file.get(), kRenameInfoEx, info, static_cast<DWORD>(bytes.size()));
}

}  // namespace

File::File(std::filesystem::path path, bool writes)
    : path_(std::move(path)),
      handle_(reinterpret_cast<intptr_t>(writes ? open_path(path_, GENERIC_READ | GENERIC_WRITE, OPEN_ALWAYS)
                                                : open_path(path_, GENERIC_READ))) {
  if (handle_ == kNoHandle) fail_to("open", path_, last_error());
}

File::~File() {
  if (handle_ != kNoHandle) ::CloseHandle(native(handle_));
  if (direct_handle_ != kNoHandle) ::CloseHandle(native(direct_handle_));
}

uint64_t File::size() const { return sizes_of(handle_, path_).EndOfFile.QuadPart; }
uint64_t File::allocated_size() const { return sizes_of(handle_, path_).AllocationSize.QuadPart; }

bool File::is_at_path() const {
  const win32::OwnedHandle at_path(open_path(path_, FILE_READ_ATTRIBUTES));
  BY_HANDLE_FILE_INFORMATION opened{};
  BY_HANDLE_FILE_INFORMATION named{};
  if (!::GetFileInformationByHandle(native(handle_), &opened)) fail_to("measure", path_, last_error());
  return at_path.get() != INVALID_HANDLE_VALUE && ::GetFileInformationByHandle(at_path.get(), &named) &&
         named.dwVolumeSerialNumber == opened.dwVolumeSerialNumber && named.nFileIndexHigh == opened.nFileIndexHigh &&
         named.nFileIndexLow == opened.nFileIndexLow;
}

// By its handle, since the path may by now name another file.
void File::bypass_cache() {
  uncached_ = true;
  direct_handle_ = reinterpret_cast<intptr_t>(
      ::ReOpenFile(native(handle_), GENERIC_READ, kShareAll, FILE_FLAG_OVERLAPPED | FILE_FLAG_NO_BUFFERING));
}

size_t File::read_some(uint64_t offset, std::span<std::byte> out) const {
  // A disk with larger sectors, or a GPU driver's pages, may refuse it.
  if (const size_t direct = direct_bytes(offset, out); direct > 0) {
    if (const int64_t count = read_unbuffered(native(direct_handle_), offset, out.first(direct)); count >= 0)
      return count;
  }
  const int64_t count = read_from(native(handle_), offset, out);
  if (count < 0) fail_to("read", path_, last_error());
  return count;
}

size_t File::write_some(uint64_t offset, std::span<const std::byte> bytes) const {
  const int64_t count = at_offset(native(handle_), offset, [&](OVERLAPPED* place) {
    return ::WriteFile(native(handle_), bytes.data(), static_cast<DWORD>(bytes.size()), nullptr, place);
  });
  if (count < 0) fail_to("write", path_, last_error());
  return count;
}

void File::resize(uint64_t size) const {
  FILE_END_OF_FILE_INFO end{};
  end.EndOfFile.QuadPart = static_cast<LONGLONG>(size);
  if (!::SetFileInformationByHandle(native(handle_), FileEndOfFileInfo, &end, sizeof end))
    fail_to("resize", path_, last_error());
}

void File::reserve(uint64_t size) const {
  if (size <= this->size()) return;  // It would cut the file.
  FILE_ALLOCATION_INFO room{};
  room.AllocationSize.QuadPart = static_cast<LONGLONG>(size);
  ::SetFileInformationByHandle(native(handle_), FileAllocationInfo, &room, sizeof room);
}

// What is open only to be read, as a folder is, cannot be flushed.
void File::sync() const {
  if (!::FlushFileBuffers(native(handle_)) && ::GetLastError() != ERROR_ACCESS_DENIED)
    fail_to("write", path_, last_error());
}

bool File::try_lock() const {
  const int64_t outcome = at_offset(native(handle_), kLockOffset, [&](OVERLAPPED* place) {
    return ::LockFileEx(native(handle_), LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, place);
  });
  if (outcome < 0 && ::GetLastError() != ERROR_LOCK_VIOLATION) fail_to("lock", path_, last_error());
  return outcome >= 0;
}

// Virus scanners and indexers hold a new file for a moment.
void replace_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  constexpr int kTries = 20;
  constexpr DWORD kPauseMilliseconds = 50;
  for (int tries = 0; tries < kTries; ++tries) {
    if (rename_as_posix_does(from, to) || ::MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING)) return;
    if (::GetLastError() != ERROR_ACCESS_DENIED && ::GetLastError() != ERROR_SHARING_VIOLATION)
      fail_to("replace", to, last_error());
    ::Sleep(kPauseMilliseconds);
  }
  fail(ErrorKind::kIo, "cannot replace {}: another program has it open, or it is read-only", to.string());
}

}  // namespace coppice
