#include "format/packed_file.h"

#include <cstring>

#include "format/checked_reads.h"
#include "format/checksum.h"
#include "format/packed_writer.h"
#include "format/support.h"

namespace coppice {
namespace {

std::string packed_filler(uint64_t size) {
  std::string bytes(size, '\0');
  for (uint64_t index = 0; index < size; ++index) bytes[index] = static_cast<char>(index % 251 + 1);
  return bytes;
}

class PackedFileTest : public testing::Test {
 protected:
  void write(const std::vector<EntryPlan>& plans) {
    header_ = lay_out_entries(plans);
    const File file = File::open_to_write(path_);
    PackedWriter writer(file, header_);
    for (size_t entry = plans.size(); entry-- > 0;)
      writer.write_entry(entry, packed_filler(header_.entries[entry].size));
    writer.finish();
    header_ = writer.header();
  }

  void write_small() {
    write({{"norm", 20, {}}, {"weight", 0, default_layout(3, 5, Encoding::kQ4)}, {"empty", 0, {}}, {"info", 9, {}}});
  }

  void open() const { PackedFile{path_}; }

  TemporaryFolder folder_;
  std::filesystem::path path_ = folder_ / "model.coppice";
  PackedHeader header_;
};

// Its pieces are not multiples of a page, so the reads of several threads meet inside them.
TEST_F(PackedFileTest, EveryWayOfReadingFindsAWrongBitInAnyPiece) {
  write({{"weight", 0, default_layout(4500, 1000, Encoding::kQ4)}});
  const PackedFile file(path_);
  const PackedEntry& entry = file.entry("weight");
  ASSERT_GT(entry.size, 2U << 20);
  ThreadPool pool(3);
  std::string bytes;
  const auto fresh = [&] { return std::as_writable_bytes(std::span(bytes.assign(entry.size, '\0'))); };
  const std::function<void()> reads[] = {
      [&] { read_checked(file.file(), entry, fresh().data(), pool); },
      [&] { CheckOnceReader(file.shared_file(), {&entry}).read(entry.offset, fresh()); },
      [&] {
        const auto out = fresh();
        read_checked(file.file(), entry, 0, out.first(1'000'001));
        read_checked(file.file(), entry, 1'000'001, out.subspan(1'000'001));
      }};
  const std::string expected = packed_filler(entry.size);
  for (const auto& read : reads) {
    read();
    EXPECT_TRUE(bytes == expected);
    for (size_t piece = 0; piece < entry.pieces(); ++piece) {
      const uint64_t wrong = entry.piece_offset(piece) + piece % 2 * (entry.piece_size(piece) - 1);
      flip_bit(path_, wrong);
      EXPECT_TRUE(is_refused(ErrorKind::kCorrupt, fmt::format("in bytes {} to", entry.piece_offset(piece)), read));
      flip_bit(path_, wrong);
    }
  }
}

TEST_F(PackedFileTest, EntriesComeBackAlignedAndInOrder) {
  write({{"z", 3, {}},
         {"f16", 0, default_layout(1100, 500, Encoding::kF16)},
         {"table", (1 << 21) + 1, {}},
         {"q8", 0, default_layout(17, 65, Encoding::kQ8)},
         {"empty", 0, {}}});
  const PackedFile file(path_);
  file.verify();
  EXPECT_EQ(file.entry("f16").pieces(), 2U);
  EXPECT_EQ(file.entry("table").pieces(), 3U);
  uint64_t end = 0;
  for (const PackedEntry& written : header_.entries) {
    EXPECT_TRUE(file.entry(written.name) == written) << written.name;
    EXPECT_TRUE(file.read(written.name) == packed_filler(written.size)) << written.name;
    EXPECT_EQ(written.offset % (written.matrix ? 4096 : 64), 0U);
    EXPECT_GE(written.offset, end);
    end = written.offset + written.size;
  }
  EXPECT_TRUE(is_refused(ErrorKind::kCorrupt, "no entry named other", [&] { file.entry("other"); }));
}

TEST_F(PackedFileTest, WhatTheFileHeldBeforeLeavesNoTrace) {
  write_small();
  const std::string fresh = contents_of(path_);
  put_file(path_, packed_filler(20000));
  write_small();
  EXPECT_TRUE(contents_of(path_) == fresh);
}

TEST_F(PackedFileTest, EveryFlippedBitIsFound) {
  write_small();
  const uint64_t header_bytes = encode_packed_header(header_).size();
  for (uint64_t offset = 0; offset < header_.file_bytes; offset += offset < header_bytes ? 1 : 7) {
    flip_bit(path_, offset);
    if (offset < header_bytes) {
      EXPECT_THROW(open(), Error) << offset;
    } else {
      const PackedFile file(path_);
      EXPECT_THROW(file.verify(), Error) << offset;
    }
    flip_bit(path_, offset);
  }
}

TEST_F(PackedFileTest, DamageNamesItsEntry) {
  write_small();
  flip_bit(path_, header_.entries[1].offset + 100);
  const PackedFile file(path_);
  EXPECT_TRUE(is_refused(ErrorKind::kCorrupt, "checksum of weight", [&] { file.verify(); }));
  EXPECT_TRUE(is_refused(ErrorKind::kCorrupt, "checksum of weight", [&] { file.read("weight"); }));
  EXPECT_EQ(file.read("info"), packed_filler(9));
}

TEST_F(PackedFileTest, AFileOfTheWrongSizeIsRefused) {
  write_small();
  for (const uint64_t size : {header_.file_bytes + 1, header_.file_bytes - 1, uint64_t{50}, uint64_t{7}, uint64_t{0}}) {
    resize_file(path_, size);
    EXPECT_TRUE(is_refused(ErrorKind::kCorrupt, "model.coppice", [&] { open(); })) << size;
  }
}

TEST_F(PackedFileTest, ANewerVersionIsRefusedAsSuch) {
  write_small();
  std::string bytes = contents_of(path_);
  bytes[16] = kPackedVersion + 1;
  put_file(path_, bytes);
  EXPECT_TRUE(is_refused(ErrorKind::kUnsupported, "update Coppice", [&] { open(); }));
}

TEST_F(PackedFileTest, AnUnknownEncodingIsNamed) {
  write_small();
  std::string bytes = encode_packed_header(header_);
  bytes.replace(bytes.find("q4"), 2, "q3");
  const uint64_t sum = checksum(std::string_view(bytes).substr(16));
  std::memcpy(&bytes[8], &sum, sizeof sum);
  EXPECT_TRUE(is_refused(ErrorKind::kUnsupported, "weight as \"q3\"", [&] { decode_packed_header(bytes, "file"); }));
}

TEST_F(PackedFileTest, AWellSealedHeaderMustStillMakeSense) {
  write_small();
  using Change = void (*)(std::vector<PackedEntry>&);
  const std::initializer_list<Change> changes = {
      [](auto& entries) { entries[0].offset = 0; },
      [](auto& entries) { entries[1].offset -= 64; },
      [](auto& entries) { entries[3].offset = entries[1].offset; },
      [](auto& entries) { entries[3].offset = ~uint64_t{63}; },
      [](auto& entries) { entries[3].size += 1; },
      [](auto& entries) { entries[3].name = "norm"; },
      [](auto& entries) { entries[3].piece_bytes = 0; },
      [](auto& entries) { entries[3].piece_bytes = 1; },
      [](auto& entries) { entries[1].piece_bytes += 1; },
      [](auto& entries) { entries[1].matrix->rows = 17; },
      [](auto& entries) { entries[1].matrix->cols = -1; },
      [](auto& entries) { entries[1].matrix->cols = 0x7FFFFFFF; },
  };
  for (const Change& change : changes) {
    PackedHeader changed = header_;
    change(changed.entries);
    const std::string bytes = encode_packed_header(changed);
    EXPECT_TRUE(is_refused(ErrorKind::kCorrupt, "damaged header", [&] { decode_packed_header(bytes, "file"); }))
        << &change - changes.begin();
  }
}

TEST_F(PackedFileTest, AnUnfinishedFileDoesNotOpenButItsPiecesCanBeAdopted) {
  const PackedHeader header = lay_out_entries({{"a", 5, {}}, {"b", 5, {}}});
  const File file = File::open_to_write(path_);
  PackedWriter(file, header).write_entry(0, "first");
  EXPECT_TRUE(is_refused(ErrorKind::kCorrupt, "not a Coppice model", [&] { open(); }));

  PackedWriter second(file, header);
  EXPECT_FALSE(second.adopt_piece(1, 0, checksum("later")));
  EXPECT_FALSE(second.adopt_piece(0, 0, checksum("other")));
  EXPECT_TRUE(second.adopt_piece(0, 0, checksum("first")));
  second.write_entry(1, "later");
  second.finish();
  EXPECT_EQ(PackedFile(path_).read("a"), "first");
}

TEST_F(PackedFileTest, AnAbsurdModelIsRefusedBeforeAnyIsWritten) {
  const std::vector<EntryPlan> plans(4, {"huge", 0, default_layout(1 << 22, 1 << 18, Encoding::kF16)});
  EXPECT_TRUE(is_refused(ErrorKind::kUnsupported, "too large", [&] { lay_out_entries(plans); }));
}

}  // namespace
}  // namespace coppice
