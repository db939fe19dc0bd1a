#pragma once

#include <cstdint>

namespace coppice {

// The most that the CPU backend allocates for attention's scores, when a query sees up to `slots` positions.
uint64_t cpu_attention_scratch_bytes(int threads, int slots, int head_dim);

}  // namespace coppice
