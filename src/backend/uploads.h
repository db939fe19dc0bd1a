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

  // Lets the device read these whole pages at full speed, for as long as the result is kept. Null if the system
  // refuses, and uploads from them are then slower.
  virtual std::shared_ptr<void> pin(std::span<std::byte> pages) = 0;
  // Nothing queued may use `to`. Each upload gets a higher ticket than the last.
  virtual uint64_t start(std::span<const std::byte> from, DevicePtr<std::byte> to) = 0;
  virtual void finish() = 0;
  // Experts that are applied from now on wait for that upload, while the host goes on. Ticket 0 is that of none.
  virtual void follow(uint64_t ticket) = 0;
};

}  // namespace coppice
