#include "store/import/read_order.h"

#include <gmock/gmock.h>

#include <set>

namespace coppice {
namespace {

struct PublishedFile final : SourceFile {
  uint64_t size() const override { return uint64_t{1} << 34; }
  std::string sha256() const override { return digest; }
  void stream(const std::vector<ByteRange>& /*ranges*/, const ByteSink& /*sink*/) override {}

  std::string digest = "published";
};

std::vector<uint64_t> edges_of(const std::vector<PlannedRead>& reads) {
  std::vector<uint64_t> edges;
  for (const PlannedRead& read : reads) edges.insert(edges.end(), {read.begin, read.end});
  return edges;
}

TEST(ReadOrderTest, AFileIsReadWholeOnlyIfItHasAHashToCheck) {
  PublishedFile file;
  const std::vector<ConversionJob> jobs = {
      {0, 0, 1, {{0, 900, 990}}}, {1, 0, 1, {{0, 100, 200}}}, {2, 0, 1, {{0, 224, 300}}}};
  const std::vector<PlannedRead> whole = order_reads({{&file, "used"}, {&file, "unused"}}, jobs).reads;
  EXPECT_TRUE(std::ranges::all_of(whole, &PlannedRead::is_hashed));
  EXPECT_THAT(edges_of(whole),
              testing::ElementsAre(0, 100, 100, 200, 200, 224, 224, 300, 300, 900, 900, 990, 990, file.size()));
  file.digest.clear();
  const std::vector<PlannedRead> partial = order_reads({{&file, ""}}, jobs).reads;
  EXPECT_TRUE(std::ranges::none_of(partial, &PlannedRead::is_hashed));
  EXPECT_THAT(edges_of(partial), testing::ElementsAre(100, 200, 200, 224, 224, 300, 900, 990));
}

// Three stacks of experts, each with codes in one file and scales and biases in another.
TEST(ReadOrderTest, ScatteredRangesMakeFewRequestsAndLittleWaits) {
  constexpr uint64_t kCodes = 1 << 20;
  constexpr uint64_t kScales = kCodes / 16;
  std::vector<ConversionJob> jobs;
  for (uint64_t expert = 0; expert < 200; ++expert) {
    for (uint64_t stack = 0; stack < 3; ++stack) {
      const auto range = [&](size_t input, uint64_t tensor, uint64_t size) {
        return SourceRange{input, (tensor << 30) + expert * size, (tensor << 30) + (expert + 1) * size};
      };
      jobs.push_back(
          {jobs.size(), 0, 1, {range(0, 2 - stack, kCodes), range(1, stack, kScales), range(1, 3 + stack, kScales)}});
    }
  }
  PublishedFile file;
  int requests = 0;
  uint64_t reached = UINT64_MAX;
  uint64_t waiting = 0;
  std::array<uint64_t, 2> hashed_to{};
  std::set<uint64_t> aside;
  std::set<uint64_t> echoed;
  const ReadOrder order = order_reads({{&file, ""}, {&file, ""}}, jobs);
  for (const PlannedRead& read : order.reads) {
    requests += read.begin != reached ? 1 : 0;
    reached = read.end;
    if (read.is_hashed) {
      ASSERT_EQ(std::exchange(hashed_to[read.input], read.end), read.begin);
    }
    if (read.extent == PlannedRead::kNoExtent) continue;
    const bool ends_job = !order.extents[read.extent].leads.empty();
    if (!ends_job) (read.is_aside ? aside : echoed).insert(read.begin);
    if (ends_job || read.is_aside) waiting += read.end - read.begin;
    ASSERT_LT(waiting, 20'000'000U);
    if (ends_job) waiting -= kCodes + 2 * kScales;
  }
  EXPECT_EQ(waiting, 0U);
  EXPECT_LT(requests, 30);
  EXPECT_THAT(hashed_to, testing::Each(file.size()));
  EXPECT_EQ(aside.size(), 2 * jobs.size());
  EXPECT_EQ(aside, echoed);
}

TEST(ReadOrderTest, RangesThatOverlapAreReadOnce) {
  PublishedFile file;
  file.digest.clear();
  const SourceRange scales{0, 100, 200};
  const ReadOrder order = order_reads({{&file, ""}}, {{0, 0, 1, {{0, 1000, 1500}, scales}},
                                                      {1, 0, 1, {{0, 1400, 2000}, scales, {0, 1000, 1100}}},
                                                      {2, 0, 1, {{0, 2000, 2500}, {0, 150, 250}}}});
  EXPECT_THAT(edges_of(order.reads), testing::ElementsAre(100, 250, 1000, 2000, 2000, 2500));
  EXPECT_THAT(order.extents[0].sides, testing::ElementsAre(0, 1, 2));
  EXPECT_THAT(order.extents[1].leads, testing::ElementsAre(0, 1));
  EXPECT_TRUE(order.extents[1].sides.empty());
}

}  // namespace
}  // namespace coppice
