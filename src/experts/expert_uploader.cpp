#include "experts/expert_uploader.h"

#include "base/file.h"

namespace coppice {

ExpertUploader::ExpertUploader(Accelerator& device, ExpertReader::Read read, uint64_t kept_bytes)
    : device_(device),
      read_(std::move(read)),
      kept_bytes_(kept_bytes),
      store_(kept_bytes > 0 ? device.pin(kept_bytes) : nullptr) {}

void ExpertUploader::operator()(uint64_t offset, std::span<std::byte> out) {
  std::unique_lock lock(mutex_);
  if (const auto found = kept_.find(offset); found != kept_.end()) {
    const std::span piece(found->second, out.size());
    lock.unlock();
    return device_.upload(piece, {out.data()});
  }
  const uint64_t size = round_up<uint64_t>(out.size(), File::kDirectAlignment);
  const bool keeps = used_bytes_ + size <= kept_bytes_;
  std::shared_ptr<std::byte> spare;
  if (!keeps && !spare_pieces_.empty()) {
    spare = std::move(spare_pieces_.back());
    spare_pieces_.pop_back();
  }
  if (!keeps && !spare) spare = device_.pin(ExpertReader::kMostUploadBytes);
  const std::span piece(keeps ? store_.get() + used_bytes_ : spare.get(), out.size());
  used_bytes_ += keeps ? size : 0;
  lock.unlock();
  read_(offset, piece);
  device_.upload(piece, {out.data()});
  lock.lock();
  keeps ? void(kept_.emplace(offset, piece.data())) : spare_pieces_.push_back(std::move(spare));
}

}  // namespace coppice
