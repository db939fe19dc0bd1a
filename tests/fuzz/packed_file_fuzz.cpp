// Reads the input as damage to a packed file's header: pairs of a position and a byte. The header is then sealed
// again, so that the checks behind its checksum are reached.

#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "format/checksum.h"
#include "format/packed_header.h"

namespace coppice {
namespace {

std::string damaged_header(std::string_view input) {
  static const std::string sound =
      encode_packed_header(lay_out_entries({{"a", 0, default_layout(17, 65, Encoding::kQ4)},
                                            {"b", 0, default_layout(1, 1, Encoding::kF16)},
                                            {"c", 0, {}},
                                            {"d", 9, {}}}));
  std::string bytes = sound;
  for (size_t i = 0; i + 1 < input.size(); i += 2) bytes[static_cast<uint8_t>(input[i]) % bytes.size()] = input[i + 1];
  bytes.resize(std::min(bytes.size(), packed_header_size(bytes, "input")));
  const uint64_t sum = checksum(std::string_view(bytes).substr(16));
  std::memcpy(&bytes[8], &sum, sizeof sum);
  return bytes;
}

void fuzz_packed_header(std::string_view input) {
  const std::string bytes = damaged_header(input);
  const PackedHeader header = decode_packed_header(bytes, "input");
  if (encode_packed_header(header) != bytes) std::abort();
  uint64_t end = bytes.size();
  for (const PackedEntry& entry : header.entries) {
    if (entry.offset < end || (entry.matrix && entry.matrix->bytes() != entry.size)) std::abort();
    end = entry.offset;
    for (size_t piece = 0; piece < entry.pieces(); ++piece) end += entry.piece_size(piece);
    if (end != entry.offset + entry.size || end > header.file_bytes) std::abort();
  }
}

}  // namespace
}  // namespace coppice

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    coppice::fuzz_packed_header({reinterpret_cast<const char*>(data), size});
  } catch (const coppice::Error&) {
    // A refusal is the right answer to most inputs.
  }
  return 0;
}
