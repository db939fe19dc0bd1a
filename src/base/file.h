#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

namespace coppice {

// An open file. Reads and writes are positioned, so threads may share one. Every error names the path.
class File {
 public:
  static constexpr size_t kDirectAlignment = 4096;

  static File open_to_read(const std::filesystem::path& path);
  // Creates the file if it is missing, and keeps its contents if not.
  static File open_to_write(const std::filesystem::path& path);

  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  const std::filesystem::path& path() const { return path_; }
  uint64_t size() const;
  // The disk space it takes, which leaves out what was never written.
  uint64_t allocated_size() const;
  // False once the file has been removed, renamed or replaced.
  bool is_at_path() const;

  // From now on reads leave nothing in the page cache. Those whose offset, size and address are multiples of
  // kDirectAlignment go straight from the disk to their place, unless the file system refuses that.
  void bypass_cache();

  // Fills all of `out`; a file that ends early is kCorrupt.
  void read_at(uint64_t offset, std::span<std::byte> out) const;
  void write_at(uint64_t offset, std::span<const std::byte> bytes) const;
  void resize(uint64_t size) const;
  // Asks the file system to set aside room for this size now, in as few extents as it can. It may decline.
  void reserve(uint64_t size) const;
  void sync() const;
  // Takes an exclusive lock that lasts until the file closes or the process dies. False if another holds it.
  bool try_lock() const;

 private:
  static constexpr intptr_t kNoHandle = -1;
  static constexpr size_t kMostBytesAtOnce = size_t{1} << 30;  // macOS and Windows refuse 2 and 4 GiB.

  File(std::filesystem::path path, bool writes);
  // How much of a read can go straight from the disk.
  size_t direct_bytes(uint64_t offset, std::span<std::byte> out) const;
  // These return how much they did. A read does nothing at the end of the file.
  size_t read_some(uint64_t offset, std::span<std::byte> out) const;
  size_t write_some(uint64_t offset, std::span<const std::byte> bytes) const;

  std::filesystem::path path_;
  intptr_t handle_ = kNoHandle;
  intptr_t direct_handle_ = kNoHandle;
  bool uncached_ = false;
};

// Renames in one step, over any file that is there. Either may be open. If it throws, both are as they were.
void replace_file(const std::filesystem::path& from, const std::filesystem::path& to);

// Reads a whole file or pipe, and refuses one of more than `limit` bytes.
std::string read_file(const std::filesystem::path& path, size_t limit);

}  // namespace coppice
