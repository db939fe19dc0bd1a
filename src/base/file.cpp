#include "base/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <fstream>
#include <system_error>

#include "base/error.h"
#include "base/platform.h"

namespace coppice {
namespace {

[[noreturn]] void fail_with_errno(const char* action, const std::filesystem::path& path) {
  const int code = errno;
  fail(code == ENOENT ? ErrorKind::kNotFound : ErrorKind::kIo, "cannot {} {}: {}", action, path.string(),
       std::generic_category().message(code));
}

}  // namespace

File::File(std::filesystem::path path, int flags)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail_to("open");
}

File File::open_to_read(const std::filesystem::path& path) { return {path, O_RDONLY}; }
File File::open_to_write(const std::filesystem::path& path) { return {path, O_RDWR | O_CREAT}; }

File::File(File&& other) noexcept : descriptor_(-1) { *this = std::move(other); }

File& File::operator=(File&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(descriptor_, other.descriptor_);
  std::swap(direct_descriptor_, other.direct_descriptor_);
  std::swap(uncached_, other.uncached_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (direct_descriptor_ >= 0) ::close(direct_descriptor_);
}

void File::fail_to(const char* action) const { fail_with_errno(action, path_); }

uint64_t File::size() const {
  struct stat status {};
  if (::fstat(descriptor_, &status) != 0) fail_to("measure");
  return status.st_size;
}

uint64_t File::allocated_size() const {
  struct stat status {};
  if (::fstat(descriptor_, &status) != 0) fail_to("measure");
  return static_cast<uint64_t>(status.st_blocks) * 512;
}

bool File::is_at_path() const {
  struct stat opened {};
  struct stat named {};
  if (::fstat(descriptor_, &opened) != 0) fail_to("measure");
  return ::stat(path_.c_str(), &named) == 0 && named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

void File::bypass_cache() {
  uncached_ = true;
  direct_descriptor_ = platform::bypass_cache(descriptor_);
}

int64_t File::read_some(uint64_t offset, std::span<std::byte> out) const {
  const auto at = static_cast<off_t>(offset);
  const size_t whole = out.size() / kDirectAlignment * kDirectAlignment;
  if (direct_descriptor_ >= 0 && whole > 0 &&
      (offset | reinterpret_cast<uintptr_t>(out.data())) % kDirectAlignment == 0) {
    const ssize_t count = ::pread(direct_descriptor_, out.data(), whole, at);
    if (count >= 0 || (errno != EINVAL && errno != EFAULT)) return count;  // The second is for a GPU driver's pages.
  }
  const ssize_t count = ::pread(descriptor_, out.data(), out.size(), at);
  if (uncached_ && count > 0) platform::drop_cached(descriptor_, offset, count);
  return count;
}

void File::read_at(uint64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const int64_t count = read_some(offset, out);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_to("read");
    if (count == 0) {
      fail(ErrorKind::kCorrupt, "{} is cut short: it has {} bytes but needs {}", path_.string(), size(),
           offset + out.size());
    }
    offset += count;
    out = out.subspan(count);
  }
}

void File::write_at(uint64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_to("write");
    offset += count;
    bytes = bytes.subspan(count);
  }
}

void File::resize(uint64_t size) const {
  if (::ftruncate(descriptor_, static_cast<off_t>(size)) != 0) fail_to("resize");
}

void File::reserve(uint64_t size) const { platform::reserve_space(descriptor_, size); }

void File::sync() const {
  if (!platform::flush_to_disk(descriptor_)) fail_to("write");
}

bool File::try_lock() const {
  if (::flock(descriptor_, LOCK_EX | LOCK_NB) == 0) return true;
  if (errno != EWOULDBLOCK) fail_to("lock");
  return false;
}

std::string read_file(const std::filesystem::path& path, size_t limit) {
  std::ifstream stream(path, std::ios::binary);
  if (!stream) fail_with_errno("open", path);
  std::string text;
  std::array<char, 65536> chunk{};
  while (stream.read(chunk.data(), chunk.size()).gcount() > 0) {
    text.append(chunk.data(), stream.gcount());
    if (text.size() > limit) {
      fail(ErrorKind::kInvalidArgument, "{} is larger than the limit of {} bytes", path.string(), limit);
    }
  }
  if (stream.bad()) fail_with_errno("read", path);
  return text;
}

}  // namespace coppice
