#include "base/file.h"

#include <cstring>

#include "base/memory.h"
#include "base/platform.h"
#include "base/utf16.h"
#include "format/support.h"

namespace coppice {
namespace {

std::string text_in(const File& file) {
  std::string text(file.size(), ' ');
  file.read_at(0, std::as_writable_bytes(std::span(text)));
  return text;
}

TEST(File, APathMayBeLongAndInAnyScript) {
  const TemporaryFolder folder;
  const std::filesystem::path inner = folder / "mod\u00E8les de \u674E" / std::string(200, 'a') / std::string(200, 'b');
  create_directories(inner);
  platform::make_private(inner);
  File::open_to_write(inner / "draft").write_at(0, std::as_bytes(std::span("text", 4)));
  replace_file(inner / "draft", inner / "\u6A21\u578B.txt");
  EXPECT_EQ(std::filesystem::directory_iterator(inner)->path().filename().string(), "\u6A21\u578B.txt");
  EXPECT_EQ(contents_of(inner / "\u6A21\u578B.txt"), "text");
  EXPECT_TRUE(is_refused(ErrorKind::kNotFound, "\u674E", [&] { File::open_to_read(inner / "draft"); }));
}

TEST(File, UncachedReadsTakeAnyOffsetSizeAndAddress) {
  constexpr size_t kPage = File::kDirectAlignment;
  const TemporaryFolder folder;
  std::string bytes(3 * kPage + 100, ' ');
  for (size_t at = 0; at < bytes.size(); ++at) bytes[at] = static_cast<char>(at % 251);
  put_file(folder / "file", bytes);
  File file = File::open_to_read(folder / "file");
  file.bypass_cache();
  Allocator allocator;
  const auto room = allocator.allocate(5 * kPage);
  for (const size_t offset : {size_t{0}, size_t{3}, kPage}) {
    for (const size_t shift : {0, 1}) {
      for (const size_t size : {size_t{100}, kPage, bytes.size() - offset}) {
        std::memset(room.get(), 0, 5 * kPage);
        file.read_at(offset, {room.get() + shift, size});
        EXPECT_EQ(std::memcmp(room.get() + shift, &bytes[offset], size), 0) << offset << " " << shift << " " << size;
      }
    }
  }
  EXPECT_TRUE(is_refused(ErrorKind::kCorrupt, "cut short", [&] { file.read_at(0, {room.get(), 4 * kPage}); }));
}

TEST(File, ALockKeepsOutOtherLocksButNotReaders) {
  const TemporaryFolder folder;
  put_file(folder / "file", "text");
  const File second = File::open_to_write(folder / "file");
  {
    const File first = File::open_to_write(folder / "file");
    EXPECT_TRUE(first.try_lock());
    EXPECT_FALSE(second.try_lock());
    EXPECT_EQ(text_in(second), "text");
  }
  EXPECT_TRUE(second.try_lock());
}

// FAT and wine cannot replace an open file.
TEST(File, ReplacingAnOpenOneWorksOrChangesNothing) {
  const TemporaryFolder folder;
  put_file(folder / "model", "old");
  put_file(folder / "draft", "new");
  const File in_use = File::open_to_read(folder / "model");
  const File draft = File::open_to_write(folder / "draft");
  const auto replace = [&] { replace_file(folder / "draft", folder / "model"); };
  const bool was_refused = is_refused(ErrorKind::kIo, "another program has it open", replace);
  EXPECT_EQ(text_in(in_use), "old");
  EXPECT_EQ(text_in(File::open_to_read(folder / "model")), was_refused ? "old" : "new");
  EXPECT_EQ(in_use.is_at_path(), was_refused);
  EXPECT_EQ(draft.is_at_path(), was_refused);
}

TEST(Utf16, IsRefusedWithOrWithoutItsMark) {
  using namespace std::string_view_literals;
  for (const std::string_view bytes : {"\xFF\xFEh\0"sv, "\xFE\xFF\0h"sv, "h\0i\0"sv, "\0h\0i"sv}) {
    EXPECT_TRUE(is_refused(ErrorKind::kInvalidArgument, "save it as UTF-8", [&] { refuse_utf16(bytes, "it"); }));
  }
  for (const std::string_view bytes : {""sv, "h"sv, "\xEF\xBB\xBFhi"sv}) EXPECT_NO_THROW(refuse_utf16(bytes, "it"));
}

}  // namespace
}  // namespace coppice
