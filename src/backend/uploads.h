#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "backend/buffer.h"

namespace coppice {

// What a backend adds if its memory is not the host's: copies that run one after another beside its queue.
class Uploads {
 public:
  virtual ~Uploads() = default;

  // Page-aligned host memory that the device reads at full speed. Throws kOutOfMemory if the system refuses it.
  virtual std::shared_ptr<std::byte> pin(size_t bytes) = 0;
  // Nothing queued may use `to`. Each upload gets a higher ticket than the last. Any thread may start and finish them.
  virtual uint64_t start(std::span<const std::byte> pinned, DevicePtr<std::byte> to) = 0;
  virtual void finish() = 0;
  // Experts that are applied from now on wait for that upload, while the host goes on. Ticket 0 is that of none.
  virtual void follow(uint64_t ticket) = 0;
};

}  // namespace coppice
