#include "format/mlx.h"

namespace coppice {

CodedValues decode_mlx_rows(const MlxType& type, std::span<const std::byte> codes, std::span<const std::byte> scales,
                            std::span<const std::byte> biases) {
  CodedValues values(codes.size() * 8 / type.bits, type.group);
  widen_floats(type.floats, scales, values.scales);
  widen_floats(type.floats, biases, values.biases);
  // Eight codes fill a whole number of bytes, whatever their width.
  const int bits = type.bits;
  uint8_t* out = values.codes.data();
  for (size_t at = 0; at < codes.size(); at += bits) {
    uint64_t word = 0;
    for (int byte = 0; byte < bits; ++byte) word |= std::to_integer<uint64_t>(codes[at + byte]) << (8 * byte);
    for (int code = 0; code < 8; ++code, word >>= bits) *out++ = word & ((1U << bits) - 1);
  }
  return values;
}

}  // namespace coppice
