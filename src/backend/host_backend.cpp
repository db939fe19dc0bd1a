#include "backend/host_backend.h"

#include <algorithm>
#include <cmath>

#include "backend/host_kv.h"

namespace coppice {

Buffer HostBackend::allocate(size_t bytes) { return {allocator_.allocate(bytes), bytes}; }

size_t HostBackend::kv_page_bytes(const KvShape& shape) const {
  return 2 * kv_half_size(shape.head_dim) * shape.heads * sizeof(uint16_t);
}

void HostBackend::load(const File& file, const PackedEntry& entry, DevicePtr<std::byte> to) {
  constexpr uint64_t kPiece = 1 << 20;
  pool_.for_each(static_cast<int>(ceil_div(entry.size, kPiece)), [&](int piece, int /*thread*/) {
    const uint64_t start = piece * kPiece;
    file.read_at(entry.offset + start, {to.address + start, std::min(kPiece, entry.size - start)});
  });
}

void HostBackend::write_bytes(std::span<const std::byte> bytes, DevicePtr<std::byte> to) {
  std::ranges::copy(bytes, to.address);
}

void HostBackend::embed(const Matrix& table, DevicePtr<const TokenId> tokens, int rows, DevicePtr<float> out) {
  const size_t width = table.layout.cols;
  pool_.for_each(rows, [&](int row, int /*thread*/) {
    unpack_row(table.layout, table.tiles.address, tokens.address[row], {out.address + row * width, width});
  });
}

void HostBackend::copy(DevicePtr<const float> from, size_t count, DevicePtr<float> to) {
  std::copy_n(from.address, count, to.address);
}

void HostBackend::rope_turns(DevicePtr<const float> frequencies, int pairs, DevicePtr<const RowPlace> places, int rows,
                             DevicePtr<float> turns) {
  float* out = turns.address;
  for (int row = 0; row < rows; ++row, out += size_t{2} * pairs) {
    for (int i = 0; i < pairs; ++i) {
      const float angle = static_cast<float>(places.address[row].position) * frequencies.address[i];
      out[i] = std::cos(angle);
      out[pairs + i] = std::sin(angle);
    }
  }
}

void HostBackend::compact_kv(const KvPages& cache, int base, std::span<const int> path) {
  const int dims = cache.shape.head_dim;
  pool_.for_each(cache.shape.heads, [&](int head, int /*thread*/) {
    for (int i = 0; i < std::ssize(path); ++i) {
      const int from = base + path[i];
      const int to = base + i;
      if (from == to) continue;
      const uint16_t* source = page_of(cache, from);
      uint16_t* target = page_of(cache, to);
      const uint16_t* key = source + kv_key_index(dims, head, from, 0);
      uint16_t* moved_key = target + kv_key_index(dims, head, to, 0);
      for (int at = 0; at < dims * kTileRows; at += kTileRows) moved_key[at] = key[at];
      for (int dim = 0; dim < dims; dim += kTileRows) {
        std::copy_n(source + kv_value_index(dims, head, from, dim), kTileRows,
                    target + kv_value_index(dims, head, to, dim));
      }
    }
  });
}

void HostBackend::copy_kv_page(const KvShape& shape, DevicePtr<const std::byte> from, DevicePtr<std::byte> to) {
  std::copy_n(from.address, kv_page_bytes(shape), to.address);
}

}  // namespace coppice
