#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "base/file.h"
#include "format/matrix.h"

namespace coppice {

// A matrix, or else plain bytes: an f32 vector or a table.
struct PackedEntry {
  uint64_t offset = 0;
  uint64_t size = 0;
  std::optional<MatrixLayout> matrix;  // If set, size is matrix->bytes().
};

// A complete packed model file. Opening checks the header and that every entry lies inside the file.
class PackedFile {
 public:
  explicit PackedFile(const std::filesystem::path& path);

  const File& file() const { return file_; }
  const std::map<std::string, PackedEntry>& entries() const { return entries_; }
  const PackedEntry& entry(const std::string& name) const;  // kCorrupt if missing.
  std::string read(const std::string& name) const;

 private:
  File file_;
  std::map<std::string, PackedEntry> entries_;
};

}  // namespace coppice
