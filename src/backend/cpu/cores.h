#pragma once

struct hwloc_topology;

namespace coppice {

// How many threads to give a pass on this machine: one for each fast physical core that the process may use.
int default_threads();

// The same for a loaded topology. A second thread on a core adds no arithmetic, and a slow core holds up the others,
// so both are left out as long as four threads remain.
int fast_cores(hwloc_topology* topology);

}  // namespace coppice
