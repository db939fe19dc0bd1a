// A picture that is decoded has the size that its header stated.

#include <cstdlib>

#include "base/error.h"
#include "vision/pixels.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr size_t kMostPixels = 1 << 18;  // More only takes time.
  const std::string_view file(reinterpret_cast<const char*>(data), size);
  try {
    const coppice::PictureSize stated = coppice::read_picture_header(file).upright();
    if (stated.pixels() > kMostPixels) return 0;
    const coppice::Pixels pixels = coppice::decode_picture(file);
    if (pixels.size != stated || pixels.rgb.size() != stated.pixels() * coppice::Pixels::kChannels) std::abort();
  } catch (const coppice::Error&) {
  }
  return 0;
}
