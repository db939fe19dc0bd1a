#pragma once

#include <cstdint>
#include <string_view>

namespace coppice {

constexpr int kMaxPictureSide = 1 << 15;
constexpr int64_t kMaxPicturePixels = int64_t{1} << 26;

struct PictureSize {
  int width = 0;
  int height = 0;

  size_t pixels() const { return static_cast<size_t>(width) * height; }
  bool operator==(const PictureSize&) const = default;
};

struct PictureHeader {
  enum class Format : uint8_t { kPng, kJpeg, kWebp };

  Format format = Format::kPng;
  PictureSize stored;
  int orientation = 1;          // As EXIF numbers them, from 1 to 8.
  bool is_progressive = false;  // Of a JPEG.

  bool is_on_its_side() const { return orientation > 4; }
  PictureSize upright() const { return is_on_its_side() ? PictureSize{stored.height, stored.width} : stored; }
  std::string_view media_type() const;
};

// Walks a file's chunks, and decodes nothing. Throws kUnsupported for another format, and kInvalidArgument for a file
// that is cut or past the limits above.
PictureHeader read_picture_header(std::string_view file);

}  // namespace coppice
