#include "engine/stored_prefixes.h"

#include "engine/engine.h"
#include "model/tiny_model.h"
#include "text/tokenizer.h"

namespace coppice {
namespace {

constexpr int kStored = 5 * kPageSlots;

class StoredPrefix : public testing::TestWithParam<const char*> {
 protected:
  StoredPrefix() {
    write_model(1);
    options_.threads = 1;
    options_.home = folder_ / "home";
    options_.prefix_bytes = 64 << 20;
    request_.prompt = random_tokens(random_, kStored + 9);
    request_.seed = 3;
    request_.max_tokens = 12;
  }

  void write_model(unsigned seed) const {
    ModelInfo info;
    info.spec = tiny_spec(GetParam());
    write_tiny_model(folder_ / "model", Encoding::kQ4, seed, info, Tokenizer::bytes().serialize());
  }

  // Answers in a new engine, checks that against one that stores nothing, and returns the tokens that were not read.
  int restart() {
    EngineOptions cold = options_;
    cold.home.clear();
    last_ = Engine(folder_ / "model", options_).generate(request_);
    EXPECT_EQ(last_.tokens, Engine(folder_ / "model", cold).generate(request_).tokens);
    return last_.cached_tokens;
  }

  // Those that were used last come first.
  std::vector<std::filesystem::path> files() const {
    std::vector<std::filesystem::path> found;
    if (!exists(options_.home)) return found;
    for (const auto& file : std::filesystem::recursive_directory_iterator(options_.home)) {
      if (file.is_regular_file()) found.push_back(file.path());
    }
    std::ranges::sort(found, std::greater(), [](const auto& path) { return last_write_time(path); });
    return found;
  }

  uint64_t stored_bytes() const {
    uint64_t bytes = 0;
    for (const auto& path : files()) bytes += file_size(path);
    return bytes;
  }

  TemporaryFolder folder_;
  std::mt19937 random_{7};
  EngineOptions options_;
  Request request_;
  Reply last_;
};

TEST_P(StoredPrefix, OutlastsARestartAndGrowsWithTheText) {
  options_.draft_model = folder_ / "model";
  options_.tree_size = 8;
  EXPECT_EQ(restart(), 0);
  const int cold_passes = last_.target_passes;
  EXPECT_EQ(restart(), kStored);
  EXPECT_LE(last_.target_passes, cold_passes + 1);  // The drafter has its state back too.
  std::ranges::copy(random_tokens(random_, 4 * kPageSlots), std::back_inserter(request_.prompt));
  EXPECT_EQ(restart(), kStored);
  EXPECT_EQ(restart(), kStored + 4 * kPageSlots);
  request_.prompt[3] ^= 1;
  EXPECT_EQ(restart(), 0);
}

TEST_P(StoredPrefix, IsIgnoredIfCutOrDamagedAndThenWrittenAgain) {
  restart();
  for (const std::filesystem::path& path : files()) {
    flip_bit(path, file_size(path) / 2);
    EXPECT_LT(restart(), kStored);
  }
  resize_file(files().front(), 5);
  EXPECT_LT(restart(), kStored);
  EXPECT_EQ(restart(), kStored);
}

TEST_P(StoredPrefix, IsNotUsedByOtherWeightsOrSettings) {
  restart();
  options_.kv_type = KvType::kQ8;
  EXPECT_EQ(restart(), 0);
  write_model(2);
  EXPECT_EQ(restart(), 0);
  options_.device = "reference";
  EXPECT_EQ(restart(), 0);
}

TEST_P(StoredPrefix, KeepsToItsLimitAndOnlyWarnsIfItHasNoRoom) {
  restart();
  options_.prefix_bytes = stored_bytes();
  request_.prompt[0] ^= 1;
  restart();
  EXPECT_EQ(restart(), kStored);
  EXPECT_LE(stored_bytes(), options_.prefix_bytes);
  EXPECT_EQ(last_.warning, "");

  options_.prefix_bytes = 100;
  request_.prompt[0] ^= 2;
  restart();
  EXPECT_THAT(last_.warning, testing::HasSubstr("the limit of 100 B"));
  EXPECT_LE(stored_bytes(), 100U);
}

TEST_P(StoredPrefix, IsKeptUnaskedOnlyForASavedChat) {
  options_.prefix_bytes.reset();
  restart();
  request_.saved_chat = "one";
  restart();
  EXPECT_THAT(files(), testing::IsEmpty());
  const PrefixFolders folders(options_.home);
  folders.create(PrefixFolders::of_chat("one"));
  restart();
  EXPECT_EQ(restart(), kStored);
  folders.remove(PrefixFolders::of_chat("one"));
  EXPECT_EQ(restart(), 0);
  EXPECT_THAT(files(), testing::IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Models, StoredPrefix,
                         testing::Values("{}", kTinyQwenMixture, kTinySmallGemma, kTinyLfmMixture));

}  // namespace
}  // namespace coppice
