#include "format/packed_writer.h"

#include <array>
#include <cassert>

#include "format/checksum.h"

namespace coppice {

uint64_t PackedWriter::write_piece(size_t entry, size_t piece, std::span<const std::byte> bytes) {
  PackedEntry& target = header_.entries[entry];
  assert(bytes.size() == target.piece_size(piece));
  file_.write_at(target.piece_offset(piece), bytes);
  return target.checksums[piece] = checksum(bytes);
}

void PackedWriter::write_entry(size_t entry, std::string_view bytes) {
  const PackedEntry& target = header_.entries[entry];
  assert(bytes.size() == target.size);
  for (size_t piece = 0; piece < target.pieces(); ++piece) {
    write_piece(entry, piece, std::as_bytes(std::span(bytes.substr(piece * target.piece_bytes, target.piece_bytes))));
  }
}

bool PackedWriter::adopt_piece(size_t entry, size_t piece, uint64_t expected_checksum) {
  PackedEntry& target = header_.entries[entry];
  if (target.piece_offset(piece) + target.piece_size(piece) > file_.size()) return false;
  std::vector<std::byte> bytes(target.piece_size(piece));
  file_.read_at(target.piece_offset(piece), bytes);
  target.checksums[piece] = checksum(bytes);
  return target.checksums[piece] == expected_checksum;
}

void PackedWriter::finish() {
  const std::string encoded = encode_packed_header(header_);
  static constexpr std::array<std::byte, kMatrixAlignment> kZeros{};
  uint64_t end = encoded.size();
  for (const PackedEntry& entry : header_.entries) {
    file_.write_at(end, std::span(kZeros).first(entry.offset - end));
    end = entry.offset + entry.size;
  }
  file_.resize(header_.file_bytes);
  file_.write_at(0, std::as_bytes(std::span(encoded)));
  file_.sync();
}

}  // namespace coppice
