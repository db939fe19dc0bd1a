#include "base/linux/limits.h"

#include <sched.h>

#include "base/system.h"
#include "format/support.h"

namespace coppice {
namespace {

TEST(CpuQuota, IsRoundedDownAndTheTightestGroupWins) {
  const TemporaryFolder root;
  put_file(root / "proc/self/cgroup", "0::/outer/inner\n");
  put_file(root / "sys/fs/cgroup/outer/inner/cpu.max", "max 100000\n");
  EXPECT_EQ(cpu_quota(root / ""), std::nullopt);
  put_file(root / "sys/fs/cgroup/cpu.max", "800000 100000\n");
  put_file(root / "sys/fs/cgroup/outer/cpu.max", "250000 100000\n");
  EXPECT_EQ(cpu_quota(root / ""), 2);
  put_file(root / "sys/fs/cgroup/outer/inner/cpu.max", "5000 100000\n");
  EXPECT_EQ(cpu_quota(root / ""), 1);
}

TEST(CpuQuota, IsReadFromVersionOneGroups) {
  const TemporaryFolder root;
  put_file(root / "proc/self/cgroup", "5:memory:/box\n4:cpu,cpuacct:/box\n");
  put_file(root / "sys/fs/cgroup/cpu,cpuacct/box/cpu.cfs_quota_us", "-1\n");
  put_file(root / "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "350000\n");
  put_file(root / "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cpu_quota(root / ""), 3);
}

TEST(MemoryLimit, IsTheTightestInEitherVersion) {
  const TemporaryFolder root;
  put_file(root / "proc/self/cgroup", "0::/outer/inner\n5:memory:/box\n");
  put_file(root / "sys/fs/cgroup/outer/inner/memory.max", "max\n");
  EXPECT_EQ(memory_limit(root / ""), std::nullopt);
  put_file(root / "sys/fs/cgroup/outer/memory.max", "8589934592\n");
  put_file(root / "sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(memory_limit(root / ""), uint64_t{8} << 30);
  put_file(root / "sys/fs/cgroup/memory/box/memory.limit_in_bytes", "2147483648\n");
  EXPECT_EQ(memory_limit(root / ""), uint64_t{2} << 30);
}

TEST(SpareMemory, IsTheLessOfWhatTheSystemAndTheContainerHaveLeft) {
  const TemporaryFolder root;
  put_file(root / "proc/meminfo", "MemTotal: 8388608 kB\nMemAvailable:    1048576 kB\n");
  EXPECT_EQ(spare_memory_under(root / ""), 768 << 20);
  put_file(root / "proc/self/cgroup", "0::/box\n");
  put_file(root / "sys/fs/cgroup/box/memory.max", "536870912\n");
  put_file(root / "sys/fs/cgroup/box/memory.stat", "anon 104857600\nfile 400000000\n");
  EXPECT_EQ(spare_memory_under(root / ""), 388 << 20);
  put_file(root / "proc/meminfo", "MemAvailable: 102400 kB\n");
  EXPECT_EQ(spare_memory_under(root / ""), -(156 << 20));
}

TEST(AvailableCpus, FollowsTheAffinityMask) {
  cpu_set_t all;
  ASSERT_EQ(sched_getaffinity(0, sizeof all, &all), 0);
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  EXPECT_EQ(available_cpus(), 1);
  ASSERT_EQ(sched_setaffinity(0, sizeof all, &all), 0);
}

}  // namespace
}  // namespace coppice
