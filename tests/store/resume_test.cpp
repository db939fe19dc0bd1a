#include "store/folder_source.h"
#include "store/install.h"
#include "store/tiny_checkpoint.h"

namespace coppice {
namespace {

// A folder whose weights stop arriving once `budget` bytes have been read.
class FailingSource final : public Source {
 public:
  FailingSource(const std::filesystem::path& folder, uint64_t& budget)
      : folder_(open_folder_source(folder, [](std::string_view) {})), budget_(budget) {}

  std::string name() const override { return folder_->name(); }
  std::string revision() const override { return {}; }
  std::string stamp() const override { return folder_->stamp(); }
  bool has_changed() override { return folder_->has_changed(); }
  std::optional<std::string> read(const std::string& file, size_t limit) override { return folder_->read(file, limit); }
  std::unique_ptr<SourceFile> open(const std::string& file) override {
    auto opened = folder_->open(file);
    return opened ? std::make_unique<FailingFile>(std::move(opened), budget_) : nullptr;
  }

 private:
  struct FailingFile final : SourceFile {
    FailingFile(std::unique_ptr<SourceFile> opened, uint64_t& bytes) : file(std::move(opened)), budget(bytes) {}
    uint64_t size() const override { return file->size(); }
    std::string sha256() const override { return {}; }
    void stream(const std::vector<ByteRange>& ranges, const ByteSink& sink) override {
      for (const auto [begin, end] : ranges) {
        const uint64_t allowed = std::min(budget, end - begin);
        budget -= allowed;
        file->stream({{begin, begin + allowed}}, sink);
        if (begin + allowed < end) fail(ErrorKind::kNetwork, "dropped");
      }
    }

    std::unique_ptr<SourceFile> file;
    uint64_t& budget;
  };

  std::unique_ptr<Source> folder_;
  uint64_t& budget_;
};

class ResumeTest : public StoreFixture {
 protected:
  static constexpr uint64_t kPlenty = uint64_t{1} << 40;

  void SetUp() override { write_checkpoint(); }

  void write_checkpoint() {
    checkpoint_.write(folder_, 2);
    expected_ = contents_of(store_.pull(folder_.string(), pull_as({}, "whole")).path);
  }

  // Returns the bytes read.
  uint64_t install_with(const uint64_t budget) {
    uint64_t left = budget;
    InstallRequest request;
    request.open_source = [&] { return std::make_unique<FailingSource>(folder_, left); };
    Meter meter("resumed", {});
    install(request, Staging(paths_), meter);
    return budget - left;
  }

  void fail_after(uint64_t budget) {
    EXPECT_TRUE(is_refused(ErrorKind::kNetwork, "dropped", [&] { install_with(budget); }));
  }

  uint64_t finish() {
    const uint64_t read = install_with(kPlenty);
    EXPECT_TRUE(contents_of(paths_.model) == expected_);
    EXPECT_THAT(files_in_store(), testing::UnorderedElementsAre("whole.coppice", "resumed.coppice"));
    store_.remove("resumed");
    return read;
  }

  ModelPaths paths_{store_.home(), "resumed"};
  std::string expected_;
};

TEST_F(ResumeTest, ABreakAnywhereCostsOnlyThePieceInHand) {
  const uint64_t total = finish();
  const uint64_t headers_and_largest_piece = 1500 + 70 * 24 * sizeof(float);
  for (uint64_t budget = 0; budget < total; budget += 2500) {
    fail_after(budget);
    EXPECT_LE(finish(), total - budget + headers_and_largest_piece) << budget;
  }
}

TEST_F(ResumeTest, AnUnfinishedPullIsNoModelAndCanBeRemoved) {
  fail_after(20000);
  const StoreListing listing = store_.list();
  EXPECT_EQ(listing.models.size(), 1U);
  ASSERT_EQ(listing.unfinished.size(), 1U);
  EXPECT_EQ(listing.unfinished[0].name, "resumed");
  EXPECT_TRUE(is_refused(ErrorKind::kNotFound, "has not finished", [&] { store_.find("resumed"); }));
  EXPECT_GT(store_.remove("resumed"), 0U);
  EXPECT_THAT(files_in_store(), testing::ElementsAre("whole.coppice"));
}

TEST_F(ResumeTest, WhatACrashSpoiledIsWrittenAgain) {
  const uint64_t first_piece = PackedFile(store_.find("whole").path).entry("embedding").offset;
  const std::function<void()> accidents[] = {
      [&] { flip_bit(paths_.partial, first_piece); },
      [&] { resize_file(paths_.partial, first_piece + 5000); },
      [&] { remove(paths_.partial); },
      [&] { flip_bit(paths_.journal, 200); },
      [&] { resize_file(paths_.journal, 300); },
      [&] { remove(paths_.journal); },
  };
  for (const auto& accident : accidents) {
    fail_after(25000);
    accident();
    finish();
  }
}

TEST_F(ResumeTest, AChangedSourceStartsAgain) {
  fail_after(25000);
  for (auto& named : checkpoint_.tensors) named.second.scale = 2;
  checkpoint_.files["generation_config.json"] = "{}";  // Changes the stamp however coarse the clock is.
  write_checkpoint();
  finish();
}

TEST_F(ResumeTest, TheSpaceNeededLeavesOutWhatIsWritten) {
  const Staging staging(paths_);
  const std::vector<std::byte> written = [] {
    std::vector<std::byte> bytes(3'000'000);
    for (size_t index = 0; index < bytes.size(); ++index) bytes[index] = static_cast<std::byte>(checksum("", index));
    return bytes;
  }();
  staging.file().write_at(50'000'000, written);
  staging.file().sync();
  staging.require_space(written.size());
  EXPECT_TRUE(is_refused(ErrorKind::kIo, ": 999999997.", [&] { staging.require_space(1'000'000'000'500'000); }));
}

}  // namespace
}  // namespace coppice
