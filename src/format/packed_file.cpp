#include "format/packed_file.h"

#include <array>

#include "base/error.h"
#include "format/checked_reads.h"

namespace coppice {

PackedFile::PackedFile(const std::filesystem::path& path)
    : file_(std::make_shared<File>(File::open_to_read(path))), size_(file_->size()) {
  std::string bytes(std::min<uint64_t>(size_, kPackedPreambleBytes), '\0');
  file_->read_at(0, std::as_writable_bytes(std::span(bytes)));
  header_bytes_ = packed_header_size(bytes, path.string());
  bytes.resize(header_bytes_);
  file_->read_at(0, std::as_writable_bytes(std::span(bytes)));
  PackedHeader header = decode_packed_header(bytes, path.string());
  if (size_ != header.file_bytes) {
    fail(ErrorKind::kCorrupt, "{} is {}: it has {} bytes but should have {}", path.string(),
         size_ < header.file_bytes ? "cut short" : "too long", size_, header.file_bytes);
  }
  for (PackedEntry& listed : header.entries) {
    std::string name = listed.name;
    entries_.emplace(std::move(name), std::move(listed));
  }
}

const PackedEntry& PackedFile::entry(const std::string& name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) fail(ErrorKind::kCorrupt, "{} has no entry named {}", file_->path().string(), name);
  return found->second;
}

std::string PackedFile::read(const std::string& name) const {
  const PackedEntry& wanted = entry(name);
  std::string bytes(wanted.size, '\0');
  read_checked(*file_, wanted, 0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

void PackedFile::verify(const std::function<void(uint64_t)>& on_progress) const {
  std::vector<const PackedEntry*> in_order;
  for (const auto& named : entries_) in_order.push_back(&named.second);
  std::sort(in_order.begin(), in_order.end(), [](const PackedEntry* a, const PackedEntry* b) {
    return std::pair(a->offset, a->size) < std::pair(b->offset, b->size);
  });
  std::vector<std::byte> buffer;
  uint64_t end = header_bytes_;
  for (const PackedEntry* next : in_order) {
    verify_padding(end, *next);
    for (size_t piece = 0; piece < next->pieces(); ++piece) {
      buffer.resize(next->piece_size(piece));
      read_checked(*file_, *next, piece * next->piece_bytes, buffer);
      if (on_progress) on_progress(next->piece_offset(piece) + buffer.size());
    }
    end = next->offset + next->size;
  }
}

void PackedFile::verify_padding(uint64_t begin, const PackedEntry& next) const {
  std::array<std::byte, kMatrixAlignment> buffer{};
  for (; begin < next.offset; begin += buffer.size()) {
    const auto padding = std::span(buffer).first(std::min<uint64_t>(buffer.size(), next.offset - begin));
    file_->read_at(begin, padding);
    if (std::any_of(padding.begin(), padding.end(), [](std::byte value) { return value != std::byte{0}; })) {
      fail(ErrorKind::kCorrupt, "{} is damaged: the padding before {} is not zero", file_->path().string(), next.name);
    }
  }
}

uint64_t PackedFile::fingerprint() const {
  uint64_t sum = 0;
  for (const auto& [name, entry] : entries())
    sum = checksum(std::as_bytes(std::span(entry.checksums)), checksum(name, sum));
  return sum;
}

}  // namespace coppice
