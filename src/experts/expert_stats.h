#pragma once

#include <cstdint>

namespace coppice {

// What streaming has cost. An expert counts once for each layer of a pass that needs it.
struct ExpertStats {
  uint64_t hits = 0;
  uint64_t misses = 0;    // Fetched from the disk, or by a GPU from RAM. Of these,
  uint64_t foreseen = 0;  // some were started early,
  uint64_t on_host = 0;   // and some ran on the host instead of the GPU.
  uint64_t skipped = 0;   // Neither read nor used.
  uint64_t bytes_read = 0;
  double wait_seconds = 0;
  double disk_seconds = 0;  // While any read was under way.

  double hit_rate() const { return hits == 0 ? 0 : static_cast<double>(hits) / (hits + misses + skipped); }

  ExpertStats operator+(const ExpertStats& other) const {
    return {hits + other.hits,
            misses + other.misses,
            foreseen + other.foreseen,
            on_host + other.on_host,
            skipped + other.skipped,
            bytes_read + other.bytes_read,
            wait_seconds + other.wait_seconds,
            disk_seconds + other.disk_seconds};
  }
  ExpertStats operator-(const ExpertStats& other) const {
    return {hits - other.hits,
            misses - other.misses,
            foreseen - other.foreseen,
            on_host - other.on_host,
            skipped - other.skipped,
            bytes_read - other.bytes_read,
            wait_seconds - other.wait_seconds,
            disk_seconds - other.disk_seconds};
  }
};

}  // namespace coppice
