#include <cmath>
#include <nlohmann/json.hpp>

#include "format/gguf_file.h"
#include "format/support.h"

namespace coppice {
namespace {

GgufFile sound_gguf() {
  GgufFile file;
  file.key("a.size", 4, GgufFile::raw(7U)).key("a.name", 8, GgufFile::text("x")).key("a.scale", 6, GgufFile::raw(0.5F));
  file.list("a.flags", 7, 2, std::string("\1\0", 2)).list("words", 8, 2, GgufFile::text("") + GgufFile::text("bc"));
  file.list("kinds", 1, 2, "\xFF\x03").tensor("late", {32, 2}, 8, 64).tensor("early", {3}, 0, 0);
  file.data_bytes = 64 + 2 * 34;
  return file;
}

TEST(GgufTest, ReadsSettingsListsAndTensors) {
  const std::string bytes = sound_gguf().bytes();
  const GgufHeader header = parse_gguf(bytes);
  EXPECT_EQ(header.settings("a.").dump(), R"({"flags":[true,false],"name":"x","scale":0.5,"size":7})");
  EXPECT_THAT(header.texts("words"), testing::ElementsAre("", "bc"));
  EXPECT_THAT(header.numbers("kinds"), testing::ElementsAre(-1, 3));
  EXPECT_TRUE(header.texts("absent").empty());
  EXPECT_TRUE(is_refused(ErrorKind::kCorrupt, "kinds must be a list of strings", [&] { header.texts("kinds"); }));
  ASSERT_EQ(header.tensors().size(), 2U);
  const GgufTensor& late = header.tensors().back();
  EXPECT_THAT(late.shape, testing::ElementsAre(2, 32));
  EXPECT_TRUE(late.name == "late" && late.size == 68 && late.offset + late.size == bytes.size());
}

TEST(GgufTest, EveryCutIsRefused) {
  const std::string bytes = sound_gguf().bytes();
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_TRUE(is_refused(ErrorKind::kCorrupt, "cut short", [&] { parse_gguf(bytes.substr(0, size)); })) << size;
  }
}

TEST(GgufTest, ImpossibleHeadersAreNamed) {
  constexpr uint64_t kHuge = uint64_t{1} << 62;
  const auto with = [](uint64_t GgufFile::*count) {
    GgufFile file;
    file.*count = kHuge;
    return file;
  };
  const std::pair<GgufFile, const char*> cases[] = {
      {with(&GgufFile::key_count), "keys, and the limit is 4096"},
      {with(&GgufFile::tensor_count), "tensors, and the limit is 65536"},
      {GgufFile().list("k", 4, kHuge, ""), "items in k"},
      {GgufFile().key("k", 8, GgufFile::raw(UINT64_MAX)), "end inside its header"},
      {GgufFile().key("k", 13, ""), "unknown type 13"},
      {GgufFile().key("k\n", 0, "1"), "not ASCII"},
      {GgufFile().key("k", 0, "1").key("k", 0, "2"), "two of k"},
      {GgufFile().key("general.alignment", 4, GgufFile::raw(0U)), "power of two"},
      {GgufFile().key("k", 6, GgufFile::raw(NAN)), "not finite"},
      {GgufFile().tensor("t", {1, 1, 1, 1, 1}, 0, 0), "t claims 5 dimensions"},
      {GgufFile().tensor("t", {kHuge, 4}, 0, 0), "t has an impossible shape"},
      {GgufFile().tensor("t", {0}, 0, 0), "t has an impossible shape"},
      {GgufFile().tensor("t", {48}, 2, 0), "not whole Q4_0 blocks"},
      {GgufFile().tensor("t", {65}, 0, 0), "end before tensor t does"},
      {GgufFile().tensor("t", {8}, 0, UINT64_MAX - 31), "end before tensor t does"},
      {GgufFile().tensor("t", {8}, 0, 4), "t overlaps another or is not aligned"},
      {GgufFile().tensor("t", {9}, 0, 0).tensor("u", {8}, 0, 32), "u overlaps"},
      {GgufFile().tensor("t", {8}, 0, 0).tensor("t", {8}, 0, 32), "two of tensor t"},
  };
  for (const auto& bad : cases) {
    EXPECT_TRUE(is_refused(ErrorKind::kCorrupt, bad.second, [&] { parse_gguf(bad.first.bytes()).settings(""); }))
        << bad.second;
  }
  EXPECT_TRUE(is_refused(ErrorKind::kCorrupt, "Git LFS pointer", [] { parse_gguf("version https://git-lfs"); }));
  EXPECT_TRUE(is_refused(ErrorKind::kCorrupt, "not a GGUF file", [] { parse_gguf("<html>"); }));
  EXPECT_TRUE(is_refused(ErrorKind::kUnsupported, "version 1", [] { parse_gguf("GGUF" + GgufFile::raw(1U)); }));
  EXPECT_TRUE(is_refused(ErrorKind::kUnsupported, "big-endian", [] { parse_gguf("GGUF" + GgufFile::raw(3U << 24)); }));
}

TEST(GgufTest, AHugeStringInAHugeFileIsNotFetched) {
  const std::string start = GgufFile().key("k", 8, GgufFile::raw(uint64_t{1} << 33)).bytes();
  uint64_t fetched = 0;
  const auto read = [&](uint64_t begin, uint64_t end) {
    fetched += end - begin;
    return (start + std::string(end, '\0')).substr(begin, end - begin);
  };
  EXPECT_TRUE(
      is_refused(ErrorKind::kCorrupt, "more than 64 MiB", [&] { GgufHeader(read, uint64_t{1} << 34, "f").tensors(); }));
  EXPECT_LT(fetched, 100000U);
}

}  // namespace
}  // namespace coppice
