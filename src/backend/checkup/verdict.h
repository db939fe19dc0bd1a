#pragma once

#include "backend/checkup/checkup.h"

// What a GPU's checkup showed. It is kept on disk under DeviceInfo::identity, which changes with the driver.
namespace coppice {

struct Verdict {
  std::string failure{};       // Empty if it passed.
  double speed_over_host = 0;  // 0 if it was not timed, as software is not.
};

// Checks the device, and times it unless it failed or is software.
Checkup examine(const DeviceInfo& device);
// Keeps what those checkups show, in place of any earlier verdict.
Verdict record_verdict(const DeviceInfo& gpu, const Checkup& own, const Checkup& hosts);
bool has_verdict(const DeviceInfo& gpu);
// By the verdict that is kept, or else a checkup now, throws kUnsupported for a GPU that fails, or that is slower than
// the host and was not asked for.
void check_fitness(const DeviceInfo& gpu, const DeviceInfo& host, bool was_asked_for);

}  // namespace coppice
