#include "base/system.h"

#include <sched.h>

#include "base/half.h"
#include "base/memory.h"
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

#ifdef __linux__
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
#endif

TEST(Allocator, CountsWhatIsHeldAndRefusesTheImpossible) {
  Allocator allocator;
  {
    const auto block = allocator.allocate(4 << 20);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(block.get()) % (2 << 20), 0U);
    EXPECT_EQ(block.get()[(4 << 20) - 1], std::byte{0});
    EXPECT_EQ(allocator.bytes_in_use(), 4U << 20);
  }
  EXPECT_EQ(allocator.bytes_in_use(), 0U);
  EXPECT_TRUE(is_refused(ErrorKind::kOutOfMemory, "out of memory", [&] { allocator.allocate(size_t{1} << 60); }));
}

TEST(Half, EveryFiniteValueSurvivesAndTiesGoToEven) {
  for (uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    ASSERT_EQ(float_to_half(half_to_float(bits)), bits);
    ASSERT_EQ(float_to_half(-half_to_float(bits)), bits | 0x8000);
    ASSERT_EQ(float_to_half((half_to_float(bits) + half_to_float(bits + 1)) / 2), (bits + 1) & ~1);
  }
  EXPECT_EQ(half_to_float(0x3C00), 1.0F);
  EXPECT_EQ(half_to_float(1), 0x1p-24F);
  EXPECT_EQ(float_to_half(1e9F), 0x7C00);
}

}  // namespace
}  // namespace coppice
