#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "base/file.h"
#include "format/packed_header.h"

namespace coppice {

// A complete packed model file. Opening checks the header and that every entry lies inside the file.
class PackedFile {
 public:
  explicit PackedFile(const std::filesystem::path& path);

  const File& file() const { return *file_; }
  std::shared_ptr<const File> shared_file() const { return file_; }
  uint64_t size() const { return size_; }
  uint64_t fingerprint() const;  // Of all its entries.
  void bypass_cache() { file_->bypass_cache(); }
  const std::map<std::string, PackedEntry>& entries() const { return entries_; }
  const PackedEntry& entry(const std::string& name) const;  // kCorrupt if missing.
  std::string read(const std::string& name) const;          // kCorrupt if its checksums do not match.

  // Checks every byte past the header, and throws kCorrupt naming the first damaged entry. After each piece it tells
  // `on_progress` how far into the file it is.
  void verify(const std::function<void(uint64_t)>& on_progress = {}) const;

 private:
  void verify_padding(uint64_t begin, const PackedEntry& next) const;

  std::shared_ptr<File> file_;
  uint64_t size_;
  uint64_t header_bytes_ = 0;
  std::map<std::string, PackedEntry> entries_;
};

}  // namespace coppice
