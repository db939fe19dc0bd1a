#include "format/checked_reads.h"

#include <algorithm>
#include <cassert>

#include "base/error.h"
#include "format/checksum.h"

namespace coppice {
namespace {

// Pieces have odd sizes, and only aligned reads can go straight from the disk to their place.
constexpr uint64_t kAlignedReadBytes = 1 << 20;

[[noreturn]] void fail_as_damaged(const File& file, std::string_view what, uint64_t offset, uint64_t size) {
  fail(ErrorKind::kCorrupt, "{} is damaged: the checksum of {} does not match in bytes {} to {}; pull the model again",
       file.path().string(), what, offset, offset + size);
}

void check_piece(const File& file, const PackedEntry& entry, size_t piece, const std::byte* bytes) {
  if (checksum(std::span(bytes, entry.piece_size(piece))) == entry.checksums[piece]) return;
  fail_as_damaged(file, entry.name, entry.piece_offset(piece), entry.piece_size(piece));
}

}  // namespace

void read_checked(const File& file, const PackedEntry& entry, uint64_t start, std::span<std::byte> out) {
  assert(start + out.size() <= entry.size);
  std::vector<std::byte> whole;
  while (!out.empty()) {
    const size_t piece = start / entry.piece_bytes;
    const uint64_t skipped = start % entry.piece_bytes;
    const auto wanted = out.first(std::min<uint64_t>(out.size(), entry.piece_size(piece) - skipped));
    const bool in_part = wanted.size() < entry.piece_size(piece);
    if (in_part) whole.resize(entry.piece_size(piece));
    const auto target = in_part ? std::span(whole) : wanted;
    file.read_at(entry.piece_offset(piece), target);
    check_piece(file, entry, piece, target.data());
    if (in_part) std::copy_n(&whole[skipped], wanted.size(), wanted.begin());
    start += wanted.size();
    out = out.subspan(wanted.size());
  }
}

void read_checked(const File& file, const PackedEntry& entry, std::byte* out, ThreadPool& pool) {
  std::vector<std::atomic<uint64_t>> arrived(entry.pieces());  // Bytes of each. The thread that completes it checks it.
  pool.for_each(static_cast<int>(ceil_div(entry.size, kAlignedReadBytes)), [&](int index, int /*thread*/) {
    const uint64_t begin = index * kAlignedReadBytes;
    const uint64_t end = std::min(begin + kAlignedReadBytes, entry.size);
    file.read_at(entry.offset + begin, {out + begin, end - begin});
    for (size_t piece = begin / entry.piece_bytes; piece * entry.piece_bytes < end; ++piece) {
      const uint64_t first = piece * entry.piece_bytes;
      const uint64_t size = entry.piece_size(piece);
      const uint64_t overlap = std::min(end, first + size) - std::max(begin, first);
      if (arrived[piece].fetch_add(overlap) + overlap == size) check_piece(file, entry, piece, out + first);
    }
  });
}

CheckOnceReader::CheckOnceReader(std::shared_ptr<const File> file, std::vector<const PackedEntry*> entries)
    : file_(std::move(file)) {
  std::ranges::sort(entries, {}, &PackedEntry::offset);
  for (const PackedEntry* entry : entries) {
    for (size_t piece = 0; piece < entry->pieces(); ++piece) {
      pieces_.push_back({entry->piece_offset(piece), entry->piece_size(piece), entry->checksums[piece]});
    }
  }
  pieces_.shrink_to_fit();
  checked_ = std::vector<std::atomic<bool>>(pieces_.size());
}

void CheckOnceReader::read(uint64_t offset, std::span<std::byte> out) {
  file_->read_at(offset, out);
  const uint64_t end = offset + out.size();
  size_t index = std::ranges::lower_bound(pieces_, offset, {}, &Piece::offset) - pieces_.begin();
  for (; index < pieces_.size() && pieces_[index].offset < end; ++index) {
    if (checked_[index]) continue;
    const Piece& piece = pieces_[index];
    assert(piece.offset + piece.size <= end);
    if (checksum(out.subspan(piece.offset - offset, piece.size)) != piece.checksum) {
      fail_as_damaged(*file_, "streamed weights", piece.offset, piece.size);
    }
    checked_[index] = true;
  }
}

}  // namespace coppice
