#ifdef COPPICE_HAS_HWLOC
#include "backend/cpu/cores.h"

#include <gtest/gtest.h>
#include <hwloc.h>

#include <string>

#include "base/system.h"

namespace coppice {
namespace {

struct SomeCores {
  int count;
  std::string megahertz;
  std::string type = "IntelCore";
};

// Kinds are given slowest first.
int threads_for(int threads_in_core, std::vector<SomeCores> kinds) {
  int cores = 0;
  for (const SomeCores& kind : kinds) cores += kind.count;
  hwloc_topology_t topology = nullptr;
  hwloc_topology_init(&topology);
  hwloc_topology_set_synthetic(topology,
                               ("core:" + std::to_string(cores) + " pu:" + std::to_string(threads_in_core)).c_str());
  hwloc_topology_load(topology);
  hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
  std::string frequency = "FrequencyMaxMHz";
  std::string type = "CoreType";
  for (int first = 0, rank = 0; SomeCores & kind : kinds) {
    hwloc_bitmap_zero(cpus);
    hwloc_bitmap_set_range(cpus, first, first + kind.count * threads_in_core - 1);
    first += kind.count * threads_in_core;
    std::array infos{hwloc_info_s{frequency.data(), kind.megahertz.data()},
                     hwloc_info_s{type.data(), kind.type.data()}};
    EXPECT_EQ(hwloc_cpukinds_register(topology, cpus, rank++, infos.size(), infos.data(), 0), 0);
  }
  const int threads = fast_cores(topology);
  hwloc_bitmap_free(cpus);
  hwloc_topology_destroy(topology);
  return threads;
}

TEST(Cores, APassGetsTheFastPhysicalOnesUnlessTooFewAreLeft) {
  EXPECT_EQ(threads_for(2, {{16, "5000"}}), 16);
  EXPECT_EQ(threads_for(2, {{1, "3000"}}), 2);
  EXPECT_EQ(threads_for(2, {{3, "3000"}}), 4);
  EXPECT_EQ(threads_for(1, {{16, "4600", "IntelAtom"}, {6, "5400"}, {2, "5700"}}), 8);
  EXPECT_EQ(threads_for(1, {{8, "3500", "IntelAtom"}, {2, "4700"}}), 10);
  EXPECT_EQ(threads_for(2, {{8, "3300"}, {4, "5100"}}), 4);
  EXPECT_EQ(threads_for(1, {{4, "1800"}, {3, "2400"}, {1, "3200"}}), 4);
  EXPECT_GE(default_threads(), 1);
  EXPECT_LE(default_threads(), available_cpus());
}

}  // namespace
}  // namespace coppice
#endif
