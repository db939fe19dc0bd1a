#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "format/matrix.h"

namespace coppice {

// docs/format.md gives the bytes.
constexpr uint32_t kPackedVersion = 1;
constexpr size_t kPackedPreambleBytes = 40;
constexpr size_t kMaxPackedHeaderBytes = size_t{64} << 20;
constexpr uint64_t kMaxPackedFileBytes = uint64_t{1} << 42;
constexpr uint64_t kMaxPieceBytes = uint64_t{64} << 20;
constexpr int kMaxMatrixSide = 1 << 24;
constexpr uint64_t kMatrixAlignment = 4096;
constexpr uint64_t kPlainAlignment = 64;

// A matrix, or else plain bytes: an f32 vector or a table. It is written and checked in pieces.
struct PackedEntry {
  std::string name;
  uint64_t offset = 0;
  uint64_t size = 0;
  std::optional<MatrixLayout> matrix;  // If set, size is matrix->bytes().
  uint64_t piece_bytes = 0;            // Whole tiles, in a matrix. The last piece may be shorter.
  std::vector<uint64_t> checksums;     // One for each piece.

  size_t pieces() const { return checksums.size(); }
  uint64_t piece_offset(size_t piece) const { return offset + piece * piece_bytes; }
  uint64_t piece_size(size_t piece) const { return std::min(piece_bytes, size - piece * piece_bytes); }
  bool operator==(const PackedEntry&) const = default;
};

struct PackedHeader {
  std::vector<PackedEntry> entries;  // In file order.
  uint64_t file_bytes = 0;

  bool operator==(const PackedHeader&) const = default;
};

struct EntryPlan {
  std::string name;
  uint64_t size = 0;  // Ignored for a matrix.
  std::optional<MatrixLayout> matrix;
};

// Places the entries in order, with checksums of zero. Throws kUnsupported for what is past the format's limits.
PackedHeader lay_out_entries(const std::vector<EntryPlan>& plans);

std::string encode_packed_header(const PackedHeader& header);

// The whole header's size, from the file's first kPackedPreambleBytes. Checks the magic number and the version.
size_t packed_header_size(std::string_view preamble, std::string_view origin);
// Checks the checksum, and that the entries are aligned, in order, distinct and inside file_bytes.
PackedHeader decode_packed_header(std::string_view bytes, std::string_view origin);

}  // namespace coppice
