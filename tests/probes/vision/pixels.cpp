// probe_pixels FILE [WIDTH HEIGHT FILTER] writes a picture as a PPM, resized with that Resampling if one is given.
#include <cstdio>
#include <string>

#include "base/error.h"
#include "base/file.h"
#include "vision/resize.h"

int main(int argc, char** argv) try {
  using namespace coppice;
  if (argc != 2 && argc != 5) return 2;
  Pixels pixels = decode_picture(read_file(argv[1], SIZE_MAX));
  if (argc == 5)
    pixels = resize_picture(std::move(pixels), {std::stoi(argv[2]), std::stoi(argv[3])},
                            static_cast<Resampling>(std::stoi(argv[4])));
  fmt::print("P6 {} {} 255\n", pixels.size.width, pixels.size.height);
  std::fwrite(pixels.rgb.data(), 1, pixels.rgb.size(), stdout);
} catch (const coppice::Error& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
