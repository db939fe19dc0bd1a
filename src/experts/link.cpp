#include "experts/link.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace coppice {

Link::Link(Backend& gpu, Backend& host) : uploads_(*gpu.uploads()) {
  constexpr int kRounds = 3;
  constexpr int kUploads = 6;
  constexpr size_t kBytes = 3 << 20;  // About an expert.
  const Buffer source = host.allocate(kBytes);
  const std::span bytes(host.host_address(source.as<std::byte>()), kBytes);
  const std::shared_ptr<void> pin = uploads_.pin(bytes);
  const Buffer target = gpu.allocate(kBytes);
  gpu.wait();
  double best = INFINITY;
  for (int round = 0; round < kRounds; ++round) {
    const Stopwatch watch;
    for (int i = 0; i < kUploads; ++i) uploads_.start(bytes, target.as<std::byte>());
    uploads_.finish();
    best = std::min(best, watch.seconds());
  }
  seconds_per_byte_ = best / (kUploads * kBytes);
}

Link::~Link() {
  try {
    uploads_.finish();
  } catch (const Error&) {  // A device that has failed reads no more.
  }
}

Link::Upload Link::start(std::span<const std::byte> bytes, DevicePtr<std::byte> to) {
  const uint64_t ticket = uploads_.start(bytes, to);
  bytes_started_ += bytes.size();
  free_at_ = std::max(free_at_, clock_.seconds()) + seconds_for(bytes.size());
  return {ticket, free_at_};
}

double Link::follow(const Upload& upload) {
  uploads_.follow(upload.ticket);
  const double from = std::max(followed_end_, clock_.seconds());
  followed_end_ = std::max(from, upload.end);
  return followed_end_ - from;
}

int misses_to_upload(int misses, double backlog_seconds, double upload_seconds, double host_seconds) {
  const auto seconds = [&](int uploads) {
    return std::max(uploads == 0 ? 0 : backlog_seconds + uploads * upload_seconds, (misses - uploads) * host_seconds);
  };
  int uploads = 0;
  while (uploads < misses && seconds(uploads + 1) <= seconds(uploads)) ++uploads;
  return uploads;
}

}  // namespace coppice
