#include "store/gguf_names.h"

#include "format/support.h"
#include "store/names.h"

namespace coppice {
namespace {

struct ListedSource final : Source {
  std::string name() const override { return "repo"; }
  std::string revision() const override { return {}; }
  std::string variant() const override { return asked; }
  std::vector<std::string> list() override { return files; }
  std::optional<std::string> read(const std::string& /*file*/, size_t /*limit*/) override { return {}; }
  std::unique_ptr<SourceFile> open(const std::string& /*file*/) override { return {}; }
  std::string stamp() const override { return {}; }
  bool has_changed() override { return false; }

  std::vector<std::string> choose(const std::string& variant) {
    asked = variant;
    return choose_gguf_files(*this);
  }

  std::string asked;
  std::vector<std::string> files;
};

TEST(GgufNamesTest, AVariantPicksOneModel) {
  using testing::ElementsAre;
  ListedSource repo;
  repo.files = {"README.md",
                "mmproj-F16.gguf",
                "imatrix.gguf",
                "._M-1.5B.q6_k.gguf",
                "__MACOSX/._M-Q4_K_M.gguf",
                "dflash-M-Q4_K_M.gguf",
                "eagle3-M-Q6_K.gguf",
                "M-DFlash-Q8_0.gguf",
                "dspark-M.gguf",
                "MTP/M-Q8_0.gguf",
                "mmproj_m.gguf",
                ".cache/M.gguf"};
  EXPECT_TRUE(repo.choose("").empty());
  repo.files.emplace_back("M-1.5B.q6_k.gguf");
  EXPECT_THAT(repo.choose(""), ElementsAre("M-1.5B.q6_k.gguf"));
  repo.files.insert(repo.files.end(),
                    {"M-Q6_K_L.gguf", "M-UD-Q4_K_M.gguf", "M-Q4_K_M.gguf", "BF16/M-BF16-00002-of-00002.gguf"});
  EXPECT_THAT(repo.choose("Q6_K"), ElementsAre("M-1.5B.q6_k.gguf"));
  EXPECT_THAT(repo.choose(""), ElementsAre("M-Q4_K_M.gguf"));
  EXPECT_THAT(repo.choose("ud-q4_k_m"), ElementsAre("M-UD-Q4_K_M.gguf"));
  EXPECT_THAT(repo.choose("M-Q6_K_L.gguf"), ElementsAre("M-Q6_K_L.gguf"));
  EXPECT_THAT(repo.choose("BF16"), ElementsAre("BF16/M-BF16-00001-of-00002.gguf", "BF16/M-BF16-00002-of-00002.gguf"));
  EXPECT_EQ(repo.choose("M-BF16-00002-of-00002.gguf").size(), 2U);
  EXPECT_TRUE(is_refused(ErrorKind::kNotFound, "BF16/M-BF16, M-1.5B.q6_k", [&] { repo.choose("F16"); }));
  repo.files.emplace_back("Other-Q4_K_M.gguf");
  EXPECT_TRUE(is_refused(ErrorKind::kInvalidArgument, "more than one Q4_K_M", [&] { repo.choose("Q4_K_M"); }));
}

TEST(GgufNamesTest, AModelMayBeNamedForItsHeadOrItsCalibration) {
  for (const char* file : {"M-MTP-Q4_K_M.gguf", "M-Q4_K_M-MTP.gguf", "M-imatrix-Q4_K_M.gguf"}) {
    ListedSource repo;
    repo.files = {file, "mtp-M-Q4_K_M.gguf"};
    EXPECT_THAT(repo.choose("Q4_K_M"), testing::ElementsAre(file));
  }
}

TEST(GgufNamesTest, AVariantGoesBeforeOrAfterTheRevision) {
  for (const char* text : {"a/b:Q4_K_M@v2:q8", "a/b@v2:Q4_K_M:q8"}) {
    const SourceName source = parse_source_name(text);
    EXPECT_TRUE(source.location == "a/b:Q4_K_M" && source.revision == "v2" && source.quant == Encoding::kQ8) << text;
  }
  EXPECT_EQ(parse_source_name("a/b:m.gguf").location, "a/b:m.gguf");
  EXPECT_TRUE(is_refused(ErrorKind::kNotFound, "a GGUF file", [] { parse_source_name("absent/m.gguf"); }));
}

}  // namespace
}  // namespace coppice
