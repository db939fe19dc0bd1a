#pragma once

#include <map>
#include <optional>
#include <set>

#include "backend/backend.h"
#include "experts/expert_reader.h"

namespace coppice {

// Brings experts from a file into a GPU's own memory, by way of pinned memory. As far as `kept_bytes` go they
// stay there, and are then uploaded while the host goes on.
class ExpertUploader {
 public:
  struct Upload {
    uint64_t ticket = 0;
    double end = 0;  // As expected from the link's speed, by this object's clock.
  };

  ExpertUploader(Backend& backend, ExpertReader::Read read, uint64_t kept_bytes);
  ExpertUploader(const ExpertUploader&) = delete;
  ExpertUploader& operator=(const ExpertUploader&) = delete;
  ~ExpertUploader();

  // Says where an expert lies. It gets its place in the pinned memory, if there is room, when it is first read.
  void add(uint64_t offset, uint64_t size);
  // Starts uploading the bytes of an expert from `first` to the end of `out`, if all of it is kept.
  std::optional<Upload> start(uint64_t offset, std::span<std::byte> out, size_t first = 0);
  // Makes the GPU wait for it, and returns how much longer that should make it wait.
  double follow(const Upload& upload);
  // Reads a piece of an expert, and returns once that is uploaded. Any number of threads may call it.
  void read(uint64_t offset, std::span<std::byte> out);

  bool keeps_all() const { return all_bytes_ <= kept_bytes_; }
  uint64_t bytes_started() const { return bytes_started_; }
  double seconds_per_byte() const { return seconds_per_byte_; }  // The link's; 0 if nothing is kept.

 private:
  struct Kept {
    uint64_t size;
    std::byte* place = nullptr;
    std::set<uint64_t> pieces{};  // The offsets of those that have been read.
    uint64_t read_bytes = 0;
  };

  void time_link(Backend& backend);

  Uploads& device_;
  ExpertReader::Read read_;
  uint64_t kept_bytes_;
  std::shared_ptr<std::byte> store_;
  uint64_t all_bytes_ = 0;
  uint64_t largest_bytes_ = 0;

  Stopwatch clock_;
  double seconds_per_byte_ = 0;
  double link_free_ = 0;
  double followed_end_ = 0;
  uint64_t bytes_started_ = 0;

  std::mutex mutex_;
  uint64_t used_bytes_ = 0;
  std::map<uint64_t, Kept> experts_;  // By offset.
  std::vector<std::shared_ptr<std::byte>> spare_pieces_;
};

}  // namespace coppice
