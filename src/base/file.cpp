#include "base/file.h"

#include <array>
#include <fstream>

#include "base/file_error.h"

namespace coppice {

File File::open_to_read(const std::filesystem::path& path) { return {path, false}; }
File File::open_to_write(const std::filesystem::path& path) { return {path, true}; }

File::File(File&& other) noexcept { *this = std::move(other); }

File& File::operator=(File&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(handle_, other.handle_);
  std::swap(direct_handle_, other.direct_handle_);
  std::swap(uncached_, other.uncached_);
  return *this;
}

size_t File::direct_bytes(uint64_t offset, std::span<std::byte> out) const {
  const bool is_aligned = (offset | reinterpret_cast<uintptr_t>(out.data())) % kDirectAlignment == 0;
  return direct_handle_ != kNoHandle && is_aligned ? out.size() / kDirectAlignment * kDirectAlignment : 0;
}

void File::read_at(uint64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const size_t count = read_some(offset, out.first(std::min(out.size(), kMostBytesAtOnce)));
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
    const size_t count = write_some(offset, bytes.first(std::min(bytes.size(), kMostBytesAtOnce)));
    offset += count;
    bytes = bytes.subspan(count);
  }
}

std::string read_file(const std::filesystem::path& path, size_t limit) {
  std::ifstream stream(path, std::ios::binary);
  if (!stream) fail_to("open", path);
  std::string text;
  std::array<char, 65536> chunk{};
  while (stream.read(chunk.data(), chunk.size()).gcount() > 0) {
    text.append(chunk.data(), stream.gcount());
    if (text.size() > limit) {
      fail(ErrorKind::kInvalidArgument, "{} is larger than the limit of {} bytes", path.string(), limit);
    }
  }
  if (stream.bad()) fail_to("read", path);
  return text;
}

}  // namespace coppice
