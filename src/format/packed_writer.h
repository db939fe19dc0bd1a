#pragma once

#include <span>
#include <string_view>

#include "base/file.h"
#include "format/packed_header.h"

namespace coppice {

// Writes a packed file's pieces straight to their places, in any order. Threads may write different pieces at once.
// The header goes in last, so an unfinished file never opens.
class PackedWriter {
 public:
  // `file` must outlive the writer. `header` comes from lay_out_entries.
  PackedWriter(const File& file, PackedHeader header) : file_(file), header_(std::move(header)) {}

  const PackedHeader& header() const { return header_; }

  // `bytes` has the piece's size. Returns its checksum.
  uint64_t write_piece(size_t entry, size_t piece, std::span<const std::byte> bytes);
  void write_entry(size_t entry, std::string_view bytes);
  // Keeps a piece that an earlier writer left in the file, if it still has this checksum.
  bool adopt_piece(size_t entry, size_t piece, uint64_t expected_checksum);

  // Call once every piece is written or adopted. The file is then complete and on the disk.
  void finish();

 private:
  const File& file_;
  PackedHeader header_;
};

}  // namespace coppice
