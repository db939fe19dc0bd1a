#include "backend/cpu/cores.h"

#include <algorithm>

#include "base/system.h"

#ifdef COPPICE_HAS_HWLOC
#include <hwloc.h>

#include <cstdlib>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace coppice {
namespace {

constexpr int kFewestThreads = 4;   // Fewer cannot keep the memory busy.
constexpr double kSlowShare = 0.8;  // Of the highest frequency. Favoured cores differ from the rest by less.

struct CoreKind {
  int cores = 0;
  double megahertz = 0;
  bool is_atom = false;  // Intel's efficiency cores do less in a cycle.
};

CoreKind core_kind(hwloc_topology_t topology, int index) {
  const std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)> cpus(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  unsigned count = 0;
  hwloc_info_s* infos = nullptr;
  hwloc_cpukinds_get_info(topology, index, cpus.get(), nullptr, &count, &infos, 0);
  CoreKind kind{hwloc_get_nbobjs_inside_cpuset_by_type(topology, cpus.get(), HWLOC_OBJ_CORE)};
  for (const auto& [name, value] : std::span(infos, count)) {
    if (std::string_view(name) == "FrequencyMaxMHz") kind.megahertz = std::strtod(value, nullptr);
    if (std::string_view(name) == "CoreType") kind.is_atom = std::string_view(value) == "IntelAtom";
  }
  return kind;
}

}  // namespace

int fast_cores(hwloc_topology* topology) {
  std::vector<CoreKind> kinds(std::max(hwloc_cpukinds_get_nr(topology, 0), 0));  // Slowest first.
  for (int index = 0; index < std::ssize(kinds); ++index) kinds[index] = core_kind(topology, index);
  int cores = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_CORE);
  for (const CoreKind& kind : kinds) {
    const bool is_slow = kind.is_atom || kind.megahertz < kSlowShare * kinds.back().megahertz;
    if (is_slow && cores - kind.cores >= kFewestThreads) cores -= kind.cores;
  }
  return std::max(cores, std::min(hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PU), kFewestThreads));
}

int default_threads() {
  const int allowed = available_cpus();
  hwloc_topology_t topology = nullptr;
  if (allowed <= kFewestThreads || hwloc_topology_init(&topology) != 0) return allowed;
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> owner(topology, hwloc_topology_destroy);
  hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_type_filter(topology, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM | HWLOC_TOPOLOGY_FLAG_RESTRICT_TO_CPUBINDING |
                                         HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  return hwloc_topology_load(topology) == 0 ? std::min(allowed, fast_cores(topology)) : allowed;
}

}  // namespace coppice
#else
// Elsewhere available_cpus() counts only the fast cores.
int coppice::default_threads() { return available_cpus(); }
#endif
