#pragma once

#include <cstdint>

namespace coppice {

constexpr int kPageSlots = 64;  // Tokens in a page of KV.

// Where one row of a pass stands in its sequence. It sees, in this order, the slots below `shared` and then slot
// shared + i for each bit i of `branch`; the last of them is its own. A prompt's rows have no branch.
// Without a branch, `shared` may also lie past the row's own slot, up to the last that this call or an earlier stored.
// A row that stores nothing has the last slot that it sees.
struct RowPlace {
  int32_t position;  // For RoPE.
  int32_t slot;      // Where its key and value are stored.
  int32_t shared;
  uint64_t branch;
};

}  // namespace coppice
