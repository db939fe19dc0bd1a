#include "backend/gpu/gpu_backend.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/error.h"
#include "format/checked_reads.h"

namespace coppice::gpu {

GpuBackend::GpuBackend(const DeviceInfo& device, std::unique_ptr<Driver> driver)
    : Backend(device),
      driver_(std::move(driver)),
      staging_(driver_->allocate_pinned(kStagingBytes)),
      memory_(*driver_, device.unified) {}

GpuBackend::~GpuBackend() {
  try {
    driver_->wait();
  } catch (const Error&) {  // A device that has failed uses its memory no more.
  }
}

Buffer GpuBackend::allocate(size_t bytes) {
  if (make_room_) make_room_(bytes);
  Buffer buffer = memory_.allocate(bytes);
  driver_->zero(buffer.as<std::byte>().address, bytes);
  return buffer;
}

std::byte* GpuBackend::reserve(Buffer& scratch, size_t bytes) {
  if (scratch.size() < bytes) {
    scratch = {};
    scratch = allocate(round_up(bytes, std::bit_floor(bytes) / 4 + 1));
  }
  return scratch.as<std::byte>().address;
}

void GpuBackend::wait() {
  driver_->wait();
  staged_ = 0;
}

std::byte* GpuBackend::stage(size_t bytes) {
  if (staged_ + bytes > kStagingBytes) wait();
  return staging_.get() + std::exchange(staged_, staged_ + round_up<size_t>(bytes, 256));
}

void GpuBackend::load(const File& file, const PackedEntry& entry, DevicePtr<std::byte> to) {
  if (std::byte* shared = host_address(to)) {
    wait();
    return read_checked(file, entry, 0, {shared, entry.size});
  }
  // Whole pieces of the entry where they fit, since one that is cut has to be read twice.
  const uint64_t step =
      entry.piece_bytes > kStagedPiece ? kStagedPiece : kStagedPiece / entry.piece_bytes * entry.piece_bytes;
  for (uint64_t start = 0; start < entry.size; start += step) {
    const size_t size = std::min(step, entry.size - start);
    const std::span piece(stage(size), size);
    read_checked(file, entry, start, piece);
    driver_->copy_in(piece, to.address + start);
  }
}

void GpuBackend::write_bytes(std::span<const std::byte> bytes, DevicePtr<std::byte> to) {
  for (size_t start = 0; start < bytes.size(); start += kStagedPiece) {
    const size_t size = std::min(kStagedPiece, bytes.size() - start);
    std::byte* piece = stage(size);
    std::copy_n(&bytes[start], size, piece);
    driver_->copy_in({piece, size}, to.address + start);
  }
}

const std::byte* GpuBackend::fetch_bytes(DevicePtr<const std::byte> from, size_t size) {
  if (const std::byte* shared = driver_->host_address(const_cast<std::byte*>(from.address))) return shared;
  std::byte* mirror = memory_.mirror(from.address, size);
  driver_->copy_out(from.address, {mirror, size});
  return mirror;
}

}  // namespace coppice::gpu
