#pragma once

#include "backend/device.h"

namespace coppice::cuda {

constexpr int kMuchSharedBytes = 160 << 10;  // Only cards for data centres have this much.

// What the choice of kernels depends on.
struct Card {
  int index = 0;
  int multiprocessors = 0;
  int shared_bytes = 0;           // The most that a thread block can have.
  bool overlaps_kernels = false;  // A kernel may start before the one that it follows has ended.
  bool has_warpgroups = false;    // It runs code that has the instructions of warpgroup.cuh.
  // It multiplies q4 as integers. Consumer cards do that four times as fast as f16 with f32 sums.
  bool integer_products = false;
};

// As `device`, whose backend then takes itself to be on that card. A test may describe a lesser one than it has.
DeviceInfo on_card(DeviceInfo device, const Card& card);

}  // namespace coppice::cuda
