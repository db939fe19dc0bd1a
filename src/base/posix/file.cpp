#include "base/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file_error.h"
#include "base/posix/parts.h"

namespace coppice {
namespace {

int descriptor(intptr_t handle) { return static_cast<int>(handle); }

struct stat status_of(intptr_t handle, const std::filesystem::path& path) {
  struct stat status {};
  if (::fstat(descriptor(handle), &status) != 0) fail_to("measure", path);
  return status;
}

// Calls it again while a signal interrupts it.
template <class Transfer>
ssize_t uninterrupted(const Transfer& transfer) {
  while (true) {
    const ssize_t count = transfer();
    if (count >= 0 || errno != EINTR) return count;
  }
}

}  // namespace

File::File(std::filesystem::path path, bool writes)
    : path_(std::move(path)), handle_(::open(path_.c_str(), (writes ? O_RDWR | O_CREAT : O_RDONLY) | O_CLOEXEC, 0666)) {
  if (handle_ == kNoHandle) fail_to("open", path_);
}

File::~File() {
  if (handle_ != kNoHandle) ::close(descriptor(handle_));
  if (direct_handle_ != kNoHandle) ::close(descriptor(direct_handle_));
}

uint64_t File::size() const { return status_of(handle_, path_).st_size; }
uint64_t File::allocated_size() const { return static_cast<uint64_t>(status_of(handle_, path_).st_blocks) * 512; }

bool File::is_at_path() const {
  const struct stat opened = status_of(handle_, path_);
  struct stat named {};
  return ::stat(path_.c_str(), &named) == 0 && named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

void File::bypass_cache() {
  uncached_ = true;
  direct_handle_ = posix::bypass_cache(descriptor(handle_));
}

size_t File::read_some(uint64_t offset, std::span<std::byte> out) const {
  const auto read = [&](intptr_t handle, size_t size) {
    return uninterrupted([&] { return ::pread(descriptor(handle), out.data(), size, static_cast<off_t>(offset)); });
  };
  if (const size_t direct = direct_bytes(offset, out); direct > 0) {
    const ssize_t count = read(direct_handle_, direct);
    if (count >= 0) return count;
    if (errno != EINVAL && errno != EFAULT) fail_to("read", path_);  // The second is for a GPU driver's pages.
  }
  const ssize_t count = read(handle_, out.size());
  if (count < 0) fail_to("read", path_);
  if (uncached_ && count > 0) posix::drop_cached(descriptor(handle_), offset, count);
  return count;
}

size_t File::write_some(uint64_t offset, std::span<const std::byte> bytes) const {
  const ssize_t count = uninterrupted(
      [&] { return ::pwrite(descriptor(handle_), bytes.data(), bytes.size(), static_cast<off_t>(offset)); });
  if (count < 0) fail_to("write", path_);
  return count;
}

void File::resize(uint64_t size) const {
  if (::ftruncate(descriptor(handle_), static_cast<off_t>(size)) != 0) fail_to("resize", path_);
}

void File::reserve(uint64_t size) const { posix::reserve_space(descriptor(handle_), size); }

void File::sync() const {
  if (!posix::flush_to_disk(descriptor(handle_))) fail_to("write", path_);
}

bool File::try_lock() const {
  if (::flock(descriptor(handle_), LOCK_EX | LOCK_NB) == 0) return true;
  if (errno != EWOULDBLOCK) fail_to("lock", path_);
  return false;
}

void replace_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) fail_to("replace", to);
}

}  // namespace coppice
