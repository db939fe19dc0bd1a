#include "format/picture_header.h"

#include <algorithm>

#include "base/error.h"

namespace coppice {
namespace {

using namespace std::string_view_literals;

constexpr auto kPngStart = "\x89PNG\r\n\x1A\n"sv;
constexpr auto kJpegStart = "\xFF\xD8\xFF"sv;
constexpr auto kExifStart = "Exif\0\0"sv;

[[noreturn]] void refuse_cut_picture() { fail(ErrorKind::kInvalidArgument, "the picture is cut short or damaged"); }

std::string_view picture_bytes(std::string_view bytes, size_t at, size_t count) {
  if (at > bytes.size() || count > bytes.size() - at) refuse_cut_picture();
  return bytes.substr(at, count);
}

uint32_t picture_number(std::string_view bytes, size_t at, size_t count, bool is_big_endian) {
  uint32_t value = 0;
  bytes = picture_bytes(bytes, at, count);
  for (size_t i = 0; i < count; ++i)
    value = value << 8 | static_cast<uint8_t>(bytes[is_big_endian ? i : count - 1 - i]);
  return value;
}

// Editors often leave broken EXIF behind, and viewers then show the picture as it is stored.
int read_orientation(std::string_view exif) try {
  constexpr uint32_t kOrientationTag = 0x112;
  constexpr size_t kEntryBytes = 12;
  if (exif.starts_with(kExifStart)) exif.remove_prefix(kExifStart.size());
  const auto number = [&](size_t at, size_t count) { return picture_number(exif, at, count, exif.starts_with("MM")); };
  const size_t directory = number(4, 4);
  for (size_t entry = directory + 2, left = number(directory, 2); left > 0; --left, entry += kEntryBytes) {
    if (number(entry, 2) != kOrientationTag) continue;
    const uint32_t value = number(entry + 8, number(entry + 2, 2) == 4 ? 4 : 2);  // A long, or else a short.
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
} catch (const Error&) {
  return 1;
}

PictureSize checked_picture_size(uint32_t width, uint32_t height) {
  if (width == 0 || height == 0) refuse_cut_picture();
  if (std::max(width, height) > kMaxPictureSide || int64_t{width} * height > kMaxPicturePixels) {
    fail(ErrorKind::kInvalidArgument, "the picture is {} by {} pixels, and the limits are {} a side and {} in all",
         width, height, kMaxPictureSide, kMaxPicturePixels);
  }
  return {static_cast<int>(width), static_cast<int>(height)};
}

PictureHeader read_png_header(std::string_view file) {
  if (picture_bytes(file, 12, 4) != "IHDR") refuse_cut_picture();
  PictureHeader header{PictureHeader::Format::kPng,
                       checked_picture_size(picture_number(file, 16, 4, true), picture_number(file, 20, 4, true))};
  for (size_t at = kPngStart.size(); picture_bytes(file, at + 4, 4) != "IEND";) {
    const std::string_view data = picture_bytes(file, at + 8, picture_number(file, at, 4, true));
    if (file.substr(at + 4, 4) == "eXIf") header.orientation = read_orientation(data);
    at += data.size() + 12;
  }
  return header;
}

PictureHeader read_jpeg_header(std::string_view file) {
  constexpr uint32_t kStartOfScan = 0xDA;
  constexpr uint32_t kExifSegment = 0xE1;
  constexpr auto kOtherFrames = "\xC3\xC5\xC6\xC7\xCB\xCD\xCE\xCF"sv;  // Lossless or hierarchical.
  PictureHeader header{PictureHeader::Format::kJpeg, {}};
  for (size_t at = 2;;) {
    at = file.find_first_not_of('\xFF', file.find('\xFF', at));
    const uint32_t marker = picture_number(file, at, 1, true);
    if (marker == kStartOfScan) {
      if (header.stored.width == 0 || file.find("\xFF\xD9", at) == std::string_view::npos) refuse_cut_picture();
      return header;
    }
    const std::string_view segment = picture_bytes(file, at + 1, picture_number(file, at + 1, 2, true));
    const bool is_frame = (marker >= 0xC0 && marker <= 0xC2) || marker == 0xC9 || marker == 0xCA;
    if (kOtherFrames.find(file[at]) != std::string_view::npos || (is_frame && picture_number(segment, 2, 1, true) != 8))
      fail(ErrorKind::kUnsupported,
           "the picture is a lossless or 12-bit JPEG, which is not supported: save it as a PNG");
    if (is_frame) {
      header.stored = checked_picture_size(picture_number(segment, 5, 2, true), picture_number(segment, 3, 2, true));
      header.is_progressive = marker == 0xC2 || marker == 0xCA;
    }
    if (marker == kExifSegment && segment.find(kExifStart) == 2 && header.orientation == 1)
      header.orientation = read_orientation(segment.substr(2));
    at += 1 + segment.size();
  }
}

PictureHeader read_webp_header(std::string_view file) {
  constexpr uint32_t kSideMask = 0x3FFF;
  const auto number = [&](size_t at, size_t count) { return picture_number(file, at, count, false); };
  file = picture_bytes(file, 0, size_t{8} + number(4, 4));
  PictureHeader header{PictureHeader::Format::kWebp, {}};
  const std::string_view first = picture_bytes(file, 12, 4);
  if (first == "VP8X") {
    header.stored = checked_picture_size(number(24, 3) + 1, number(27, 3) + 1);
  } else if (first == "VP8L") {
    header.stored = checked_picture_size((number(21, 4) & kSideMask) + 1, (number(21, 4) >> 14 & kSideMask) + 1);
  } else {
    header.stored = checked_picture_size(number(26, 2) & kSideMask, number(28, 2) & kSideMask);
  }
  for (size_t at = 12; at + 8 <= file.size();) {
    const std::string_view data = picture_bytes(file, at + 8, number(at + 4, 4));
    if (file.substr(at, 4) == "EXIF") header.orientation = read_orientation(data);
    at += 8 + data.size() + data.size() % 2;
  }
  return header;
}

std::string_view describe_other_format(std::string_view file) {
  constexpr std::pair<std::string_view, std::string_view> kStarts[] = {{"GIF8", "a GIF"}, {"BM", "a BMP"},
                                                                       {"II*", "a TIFF"}, {"MM\0*"sv, "a TIFF"},
                                                                       {"%PDF", "a PDF"}, {"<", "SVG or other markup"}};
  for (const auto& [start, name] : kStarts) {
    if (file.starts_with(start)) return name;
  }
  return file.empty() ? "empty" : file.substr(0, 8).ends_with("ftyp") ? "HEIC or AVIF" : "in an unknown format";
}

}  // namespace

std::string_view PictureHeader::media_type() const {
  return format == Format::kPng ? "image/png" : format == Format::kJpeg ? "image/jpeg" : "image/webp";
}

PictureHeader read_picture_header(std::string_view file) {
  if (file.starts_with(kPngStart)) return read_png_header(file);
  if (file.starts_with(kJpegStart)) return read_jpeg_header(file);
  if (file.starts_with("RIFF") && file.substr(0, 12).ends_with("WEBP")) return read_webp_header(file);
  fail(ErrorKind::kUnsupported, "the picture is {}, and only PNG, JPEG and WebP are supported",
       describe_other_format(file));
}

}  // namespace coppice
