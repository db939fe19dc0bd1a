#include "store/hub/backoff.h"

#include "format/support.h"

namespace coppice {
namespace {

using namespace std::chrono_literals;

class BackoffTest : public testing::Test {
 protected:
  void fail_with(const Setback& setback) { backoff_.note_failure("repo/file", setback, 600s, now_); }

  std::chrono::milliseconds wait() {
    std::chrono::milliseconds waited{0};
    for (; !backoff_.ready(now_); now_ += 100ms) waited += 100ms;
    return waited;
  }

  const Setback unreachable_{Setback::Cause::kNetwork, "no route"};
  Backoff backoff_;
  Backoff::Clock::time_point now_ = Backoff::Clock::now();
};

TEST_F(BackoffTest, AnOutageIsTriedForTenMinutesAndSixConnectionsCountAsOne) {
  const auto start = now_;
  std::vector<int64_t> waits;
  while (now_ - start < 600s) {
    for (int connection = 0; connection < 6; ++connection) fail_with(unreachable_);
    waits.push_back(wait().count());
  }
  EXPECT_EQ(backoff_.waiting(), "waiting for the network (no route)");
  EXPECT_THAT(std::vector(waits.begin(), waits.begin() + 8),
              testing::ElementsAre(200, 400, 800, 1600, 3200, 6400, 12800, 12800));
  EXPECT_TRUE(
      is_refused(ErrorKind::kNetwork, "repo/file: gave up after 600 s: no route", [&] { fail_with(unreachable_); }));
  backoff_.note_progress();
  fail_with(unreachable_);
  EXPECT_EQ(wait(), 200ms);
}

TEST_F(BackoffTest, ARateLimitIsWaitedOutUnlessItIsTooLong) {
  fail_with({Setback::Cause::kRateLimit, "HTTP 429", 290s});
  fail_with(unreachable_);
  backoff_.note_progress();  // Another connection's bytes do not lift the limit.
  EXPECT_EQ(backoff_.waiting(), "waiting 290 s for the hub's rate limit");
  EXPECT_EQ(wait(), 290s);
  EXPECT_TRUE(is_refused(ErrorKind::kNetwork, "a wait of 3600 s", [&] {
    fail_with({Setback::Cause::kRateLimit, "HTTP 429", 3600s});
  }));
}

}  // namespace
}  // namespace coppice
