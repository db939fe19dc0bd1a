#pragma once

#include <vector>

#include "backend/cpu/kernels.h"

namespace coppice {

struct InstructionSet {
  const Kernels* kernels;
  bool supported;  // By this CPU and operating system.
};

// All in this build, fastest first. The last is always supported.
std::vector<InstructionSet> instruction_sets();

// The fastest that is supported, or the one that the environment variable COPPICE_ISA names.
const Kernels& chosen_kernels();

// Whether this CPU reads memory fastest from one address upwards, as AMD's do. Intel's are faster with two streams.
bool prefers_one_stream();

}  // namespace coppice
