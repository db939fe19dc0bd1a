#pragma once

#include <unordered_map>

#include "backend/accelerator.h"
#include "experts/expert_reader.h"

namespace coppice {

// Reads pieces of a file into an accelerator's memory, by way of pinned memory. As far as `kept_bytes` go, a piece
// stays there and is never read again. Any number of threads may call it.
class ExpertUploader {
 public:
  ExpertUploader(Accelerator& device, ExpertReader::Read read, uint64_t kept_bytes);

  void operator()(uint64_t offset, std::span<std::byte> out);

 private:
  Accelerator& device_;
  ExpertReader::Read read_;
  uint64_t kept_bytes_;
  std::shared_ptr<std::byte> store_;

  std::mutex mutex_;
  uint64_t used_bytes_ = 0;
  std::unordered_map<uint64_t, const std::byte*> kept_;  // By offset.
  std::vector<std::shared_ptr<std::byte>> spare_pieces_;
};

}  // namespace coppice
