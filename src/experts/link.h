#pragma once

#include "backend/backend.h"
#include "base/system.h"

namespace coppice {

// The link from the host's memory to a GPU's, such as PCIe. The host never waits for an upload, so it reckons from the
// link's measured speed when each will end.
class Link {
 public:
  struct Upload {
    uint64_t ticket = 0;
    double end = 0;  // By this object's clock.
  };

  Link(Backend& gpu, Backend& host);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link();

  Upload start(std::span<const std::byte> bytes, DevicePtr<std::byte> to);
  // Makes the GPU wait for it, and returns how much longer that should make it wait.
  double follow(const Upload& upload);
  void finish() { uploads_.finish(); }

  double seconds_for(uint64_t bytes) const { return seconds_per_byte_ * static_cast<double>(bytes); }
  double backlog_seconds() const { return std::max(free_at_ - clock_.seconds(), 0.0); }
  uint64_t bytes_started() const { return bytes_started_; }

 private:
  Uploads& uploads_;
  Stopwatch clock_;
  double seconds_per_byte_ = 0;
  double free_at_ = 0;
  double followed_end_ = 0;
  uint64_t bytes_started_ = 0;
};

// Of a layer's `misses`, how many to upload so that the link and the host, which runs the rest, end soonest.
int misses_to_upload(int misses, double backlog_seconds, double upload_seconds, double host_seconds);

}  // namespace coppice
