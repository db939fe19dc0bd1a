#include "store/import/read_order.h"

#include <gmock/gmock.h>

namespace coppice {
namespace {

struct PublishedFile final : SourceFile {
  uint64_t size() const override { return uint64_t{1} << 34; }
  std::string sha256() const override { return "published"; }
  void stream(const std::vector<ByteRange>& /*ranges*/, const ByteSink& /*sink*/) override {}
};

std::vector<uint64_t> edges_of(const ReadOrder& order) {
  std::vector<uint64_t> edges;
  for (const PlannedRead& read : order.reads) edges.insert(edges.end(), {read.begin, read.end});
  return edges;
}

TEST(ReadOrderTest, AFileIsReadWholeOnlyIfAllOfItIsWanted) {
  PublishedFile file;
  const std::vector<ConversionJob> jobs = {
      {0, 0, 1, {{0, 900, 990}}}, {1, 0, 1, {{0, 100, 200}}}, {2, 0, 1, {{0, 224, 300}}}};
  const ReadOrder whole = order_reads({{&file, "", false}}, jobs);
  EXPECT_TRUE(whole.hashed[0]);
  EXPECT_THAT(edges_of(whole),
              testing::ElementsAre(0, 100, 100, 200, 200, 224, 224, 300, 300, 900, 900, 990, 990, file.size()));
  const ReadOrder partial = order_reads({{&file, "", true}}, jobs);
  EXPECT_FALSE(partial.hashed[0]);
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
  const ReadOrder order = order_reads({{&file, "", false}, {&file, "", false}}, jobs);
  EXPECT_THAT(order.hashed, testing::Each(false));
  ASSERT_EQ(order.reads.size(), 3 * jobs.size());
  int requests = 0;
  uint64_t reached = UINT64_MAX;
  uint64_t waiting = 0;
  for (const PlannedRead& read : order.reads) {
    requests += read.begin != reached ? 1 : 0;
    reached = read.end;
    waiting += read.end - read.begin;
    ASSERT_LT(waiting, 70'000'000U);
    if (read.ends_job) waiting -= kCodes + 2 * kScales;
  }
  EXPECT_EQ(waiting, 0U);
  EXPECT_LT(requests, 110);
}

}  // namespace
}  // namespace coppice
