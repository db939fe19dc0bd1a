#include "format/packed_header.h"

#include <bit>
#include <cstring>
#include <set>

#include "base/error.h"
#include "format/checksum.h"

namespace coppice {
namespace {

static_assert(std::endian::native == std::endian::little, "packed files are mapped and used as they are");

constexpr std::string_view kPackedMagic{"COPPICE\0", 8};
constexpr size_t kHeaderChecksumOffset = 8;
constexpr size_t kHeaderCheckedOffset = 16;
constexpr size_t kMaxEntryNameBytes = 255;
// A piece is the unit of conversion too: this many floats stay in one core's share of the cache.
constexpr uint64_t kPieceWeights = 1 << 19;
constexpr uint64_t kPlainPieceBytes = 1 << 20;

template <class T>
void put_field(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void put_text_field(std::string& out, std::string_view text) {
  put_field(out, static_cast<uint8_t>(text.size()));
  out += text;
}

class HeaderReader {
 public:
  HeaderReader(std::string_view bytes, std::string_view origin) : rest_(bytes), origin_(origin) {}

  void require(bool condition, std::string_view fault) const {
    if (!condition) fail(ErrorKind::kCorrupt, "{} has a damaged header: {}", origin_, fault);
  }

  std::string_view take(uint64_t count) {
    require(count <= rest_.size(), "it ends early");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <class T>
  T field() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  std::string_view text_field() {
    const std::string_view text = take(field<uint8_t>());
    require(std::all_of(text.begin(), text.end(), [](char c) { return c > ' ' && c <= '~'; }), "a name is not text");
    return text;
  }

  size_t left() const { return rest_.size(); }
  std::string_view origin() const { return origin_; }

 private:
  std::string_view rest_;
  std::string_view origin_;
};

struct Preamble {
  uint64_t checksum;
  uint32_t entry_count;
  uint64_t header_bytes;
  uint64_t file_bytes;
};

Preamble read_preamble(HeaderReader& reader) {
  if (reader.left() < kPackedPreambleBytes || reader.take(kPackedMagic.size()) != kPackedMagic) {
    fail(ErrorKind::kCorrupt, "{} is not a Coppice model file", reader.origin());
  }
  Preamble preamble{};
  preamble.checksum = reader.field<uint64_t>();
  if (const auto version = reader.field<uint32_t>(); version != kPackedVersion) {
    fail(ErrorKind::kUnsupported, "{} has format version {}, and this Coppice reads version {}: {}", reader.origin(),
         version, kPackedVersion, version > kPackedVersion ? "update Coppice" : "pull the model again");
  }
  preamble.entry_count = reader.field<uint32_t>();
  preamble.header_bytes = reader.field<uint64_t>();
  preamble.file_bytes = reader.field<uint64_t>();
  reader.require(preamble.header_bytes >= kPackedPreambleBytes && preamble.header_bytes <= kMaxPackedHeaderBytes &&
                     preamble.header_bytes <= preamble.file_bytes && preamble.file_bytes <= kMaxPackedFileBytes,
                 "its sizes are impossible");
  return preamble;
}

bool has_storable_sides(const MatrixLayout& layout) {
  return layout.rows > 0 && layout.rows <= kMaxMatrixSide && layout.cols > 0 && layout.cols <= kMaxMatrixSide;
}

uint64_t alignment_of(const PackedEntry& entry) { return entry.matrix ? kMatrixAlignment : kPlainAlignment; }

std::optional<MatrixLayout> read_matrix_layout(HeaderReader& reader, std::string_view name) {
  const std::string_view encoding_name = reader.text_field();
  if (encoding_name.empty()) return std::nullopt;
  const std::optional<Encoding> encoding = parse_encoding(encoding_name);
  if (!encoding) {
    fail(ErrorKind::kUnsupported, "{} stores {} as \"{}\", which this Coppice cannot read: update Coppice",
         reader.origin(), name, encoding_name);
  }
  MatrixLayout layout;
  layout.encoding = *encoding;
  layout.rows = reader.field<int32_t>();
  layout.cols = reader.field<int32_t>();
  const auto rotated = reader.field<uint8_t>();
  reader.require(has_storable_sides(layout) && rotated <= 1, "a matrix has an impossible shape");
  if (rotated != 0) layout.rotation = reader.field<uint64_t>();
  return layout;
}

PackedEntry read_header_entry(HeaderReader& reader) {
  PackedEntry entry;
  entry.name = reader.text_field();
  entry.offset = reader.field<uint64_t>();
  entry.size = reader.field<uint64_t>();
  entry.piece_bytes = reader.field<uint64_t>();
  entry.matrix = read_matrix_layout(reader, entry.name);
  reader.require(entry.size <= kMaxPackedFileBytes && entry.piece_bytes > 0 && entry.piece_bytes <= kMaxPieceBytes,
                 "an entry has an impossible size");
  if (entry.matrix) {
    reader.require(entry.size == entry.matrix->bytes() && entry.piece_bytes % entry.matrix->tile_bytes() == 0,
                   "a matrix's size does not fit its shape");
  }
  const std::string_view checksums = reader.take(ceil_div(entry.size, entry.piece_bytes) * sizeof(uint64_t));
  entry.checksums.resize(checksums.size() / sizeof(uint64_t));
  std::copy(checksums.begin(), checksums.end(), reinterpret_cast<char*>(entry.checksums.data()));
  return entry;
}

PackedEntry size_entry(const EntryPlan& plan) {
  PackedEntry entry{plan.name, 0, plan.size, plan.matrix, kPlainPieceBytes, {}};
  if (plan.name.size() > kMaxEntryNameBytes) fail(ErrorKind::kUnsupported, "the name {} is too long", plan.name);
  if (!plan.matrix) return entry;
  const MatrixLayout& layout = *plan.matrix;
  if (!has_storable_sides(layout) || layout.tile_bytes() > kMaxPieceBytes) {
    fail(ErrorKind::kUnsupported, "{} cannot be stored: it is {} by {}", plan.name, layout.rows, layout.cols);
  }
  const uint64_t tile_weights = uint64_t{kTileRows} * kBlockCols * layout.blocks();
  entry.size = layout.bytes();
  entry.piece_bytes = std::max<uint64_t>(kPieceWeights / tile_weights, 1) * layout.tile_bytes();
  return entry;
}

}  // namespace

PackedHeader lay_out_entries(const std::vector<EntryPlan>& plans) {
  const auto refuse_if = [](bool too_large) {
    if (!too_large) return;
    fail(ErrorKind::kUnsupported, "the model is too large: a packed file holds at most {} TiB, with a header of {} MiB",
         kMaxPackedFileBytes >> 40, kMaxPackedHeaderBytes >> 20);
  };
  PackedHeader header;
  uint64_t pieces = 0;
  for (const EntryPlan& plan : plans) {
    PackedEntry& entry = header.entries.emplace_back(size_entry(plan));
    const uint64_t count = ceil_div(entry.size, entry.piece_bytes);
    pieces += count;
    refuse_if(entry.size > kMaxPackedFileBytes || pieces * sizeof(uint64_t) > kMaxPackedHeaderBytes);
    entry.checksums.resize(count);
  }
  header.file_bytes = encode_packed_header(header).size();
  refuse_if(header.file_bytes > kMaxPackedHeaderBytes);
  for (PackedEntry& entry : header.entries) {
    entry.offset = round_up(header.file_bytes, alignment_of(entry));
    header.file_bytes = entry.offset + entry.size;
    refuse_if(header.file_bytes > kMaxPackedFileBytes);
  }
  return header;
}

std::string encode_packed_header(const PackedHeader& header) {
  std::string table;
  for (const PackedEntry& entry : header.entries) {
    put_text_field(table, entry.name);
    put_field(table, entry.offset);
    put_field(table, entry.size);
    put_field(table, entry.piece_bytes);
    put_text_field(table, entry.matrix ? to_string(entry.matrix->encoding) : "");
    if (entry.matrix) {
      put_field<int32_t>(table, entry.matrix->rows);
      put_field<int32_t>(table, entry.matrix->cols);
      put_field<uint8_t>(table, entry.matrix->rotation.has_value());
      if (entry.matrix->rotation) put_field(table, *entry.matrix->rotation);
    }
    for (const uint64_t sum : entry.checksums) put_field(table, sum);
  }
  std::string bytes(kPackedMagic);
  put_field<uint64_t>(bytes, 0);
  put_field(bytes, kPackedVersion);
  put_field<uint32_t>(bytes, header.entries.size());
  put_field<uint64_t>(bytes, kPackedPreambleBytes + table.size());
  put_field(bytes, header.file_bytes);
  bytes += table;
  const uint64_t sum = checksum(std::string_view(bytes).substr(kHeaderCheckedOffset));
  std::memcpy(&bytes[kHeaderChecksumOffset], &sum, sizeof sum);
  return bytes;
}

size_t packed_header_size(std::string_view preamble, std::string_view origin) {
  HeaderReader reader(preamble, origin);
  return read_preamble(reader).header_bytes;
}

PackedHeader decode_packed_header(std::string_view bytes, std::string_view origin) {
  HeaderReader reader(bytes, origin);
  const Preamble preamble = read_preamble(reader);
  reader.require(
      preamble.header_bytes == bytes.size() && preamble.checksum == checksum(bytes.substr(kHeaderCheckedOffset)),
      "its checksum does not match");
  PackedHeader header{{}, preamble.file_bytes};
  std::set<std::string> names;
  uint64_t end = bytes.size();
  for (uint32_t index = 0; index < preamble.entry_count; ++index) {
    const PackedEntry& entry = header.entries.emplace_back(read_header_entry(reader));
    reader.require(names.insert(entry.name).second, "two entries have one name");
    reader.require(entry.offset >= end && entry.offset % alignment_of(entry) == 0, "an entry is out of place");
    reader.require(entry.offset <= header.file_bytes && entry.size <= header.file_bytes - entry.offset,
                   "an entry lies outside the file");
    end = entry.offset + entry.size;
  }
  reader.require(reader.left() == 0 && end == header.file_bytes, "its entries do not fill it");
  return header;
}

}  // namespace coppice
