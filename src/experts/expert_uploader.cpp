#include "experts/expert_uploader.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/file.h"

namespace coppice {

ExpertUploader::ExpertUploader(Backend& backend, ExpertReader::Read read, uint64_t kept_bytes)
    : device_(*backend.uploads()),
      read_(std::move(read)),
      kept_bytes_(kept_bytes),
      store_(kept_bytes > 0 ? device_.pin(kept_bytes) : nullptr) {
  if (store_) time_link(backend);
}

ExpertUploader::~ExpertUploader() {
  try {
    device_.finish();
  } catch (const Error&) {  // A device that has failed reads no more.
  }
}

void ExpertUploader::time_link(Backend& backend) {
  constexpr int kRounds = 3;
  constexpr int kUploads = 6;
  const std::span piece(store_.get(), std::min<uint64_t>(kept_bytes_, 3 << 20));  // About an expert.
  const Buffer target = backend.allocate(piece.size());
  backend.wait();
  double best = INFINITY;
  for (int round = 0; round < kRounds; ++round) {
    const Stopwatch watch;
    for (int i = 0; i < kUploads; ++i) device_.start(piece, target.as<std::byte>());
    device_.finish();
    best = std::min(best, watch.seconds());
  }
  seconds_per_byte_ = best / static_cast<double>(kUploads * piece.size());
}

void ExpertUploader::add(uint64_t offset, uint64_t size) {
  experts_.emplace(offset, Kept{size});
  all_bytes_ += size;
  largest_bytes_ = std::max(largest_bytes_, size);
}

std::optional<ExpertUploader::Upload> ExpertUploader::start(uint64_t offset, std::span<std::byte> out, size_t first) {
  std::unique_lock lock(mutex_);
  const Kept& expert = experts_.at(offset);
  if (expert.read_bytes < expert.size) return std::nullopt;
  lock.unlock();
  out = out.subspan(first);
  const uint64_t ticket = device_.start({expert.place + first, out.size()}, {out.data()});
  bytes_started_ += out.size();
  link_free_ = std::max(link_free_, clock_.seconds()) + seconds_per_byte_ * static_cast<double>(out.size());
  return Upload{ticket, link_free_};
}

double ExpertUploader::follow(const Upload& upload) {
  device_.follow(upload.ticket);
  const double from = std::max(followed_end_, clock_.seconds());
  followed_end_ = std::max(from, upload.end);
  return followed_end_ - from;
}

void ExpertUploader::read(uint64_t offset, std::span<std::byte> out) {
  std::unique_lock lock(mutex_);
  auto& [first, expert] = *std::prev(experts_.upper_bound(offset));
  if (expert.place == nullptr && used_bytes_ + expert.size <= kept_bytes_) {
    expert.place = store_.get() + used_bytes_;
    used_bytes_ += round_up<uint64_t>(expert.size, File::kDirectAlignment);
  }
  std::shared_ptr<std::byte> spare;
  if (expert.place == nullptr) {
    if (spare_pieces_.empty()) spare_pieces_.push_back(device_.pin(largest_bytes_));
    spare = std::move(spare_pieces_.back());
    spare_pieces_.pop_back();
  }
  const std::span piece(spare ? spare.get() : expert.place + (offset - first), out.size());
  const bool is_read = expert.pieces.contains(offset);
  lock.unlock();
  if (!is_read) read_(offset, piece);
  device_.start(piece, {out.data()});
  device_.finish();
  lock.lock();
  if (spare) return spare_pieces_.push_back(std::move(spare));
  if (expert.pieces.insert(offset).second) expert.read_bytes += out.size();
}

}  // namespace coppice
