#include "base/thread_pool.h"

#include "format/support.h"

namespace coppice {
namespace {

TEST(ThreadPool, RunsEachItemOnce) {
  for (const int threads : {1, 2, 7}) {
    ThreadPool pool(threads);
    for (int count = 0; count < 300; ++count) {
      std::vector<int> runs(count);
      pool.for_each(count, [&](int item, int thread) { runs[item] += thread < threads ? 1 : 100; });
      ASSERT_THAT(runs, testing::Each(1));
    }
  }
}

TEST(ThreadPool, OthersTakeOverTheShareOfABlockedThread) {
  ThreadPool pool(2);
  std::this_thread::sleep_for(std::chrono::milliseconds(100));  // The worker may have to be woken.
  std::atomic<int> done = 0;
  pool.for_each(10, [&](int item, int /*thread*/) {
    while (item == 0 && done < 9) std::this_thread::yield();
    ++done;
  });
  EXPECT_EQ(done, 10);
}

TEST(ThreadPool, RethrowsAndStaysUsable) {
  ThreadPool pool(3);
  EXPECT_TRUE(is_refused(ErrorKind::kIo, "item 8", [&] {
    pool.for_each(9, [](int item, int /*thread*/) {
      if (item == 8) fail(ErrorKind::kIo, "item {}", item);
    });
  }));
  std::atomic<int> sum = 0;
  pool.for_each(5, [&](int item, int /*thread*/) { sum += item; });
  EXPECT_EQ(sum, 10);
  EXPECT_TRUE(is_refused(ErrorKind::kInvalidArgument, "thread count", [] { const ThreadPool none(-1); }));
}

}  // namespace
}  // namespace coppice
