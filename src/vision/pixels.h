#pragma once

#include <vector>

#include "format/picture_header.h"

namespace coppice {

struct Pixels {
  static constexpr int kChannels = 3;

  PictureSize size;
  std::vector<uint8_t> rgb;  // Row after row, from the top.

  const uint8_t* at(int y, int x) const { return &rgb[(static_cast<size_t>(y) * size.width + x) * kChannels]; }
};

// Upright, and on white if it is transparent. Of an animation, the first frame. Throws as read_picture_header does, and
// kInvalidArgument for damaged data.
Pixels decode_picture(std::string_view file);
// The most memory that this takes, with the result.
uint64_t decoding_bytes(const PictureHeader& header);

}  // namespace coppice
