#include "vision/pixels.h"

#include <png.h>
#include <turbojpeg.h>
#include <webp/demux.h>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/finally.h"

namespace coppice {
namespace {

[[noreturn]] void refuse_damaged(std::string_view problem) {
  fail(ErrorKind::kInvalidArgument, "the picture is damaged: {}", problem);
}

void expect_size(PictureSize size, int64_t width, int64_t height) {
  if (size.width != width || size.height != height) refuse_damaged("it states two sizes");
}

// Of four channels, the first three become mix(channel, fourth) / 255.
template <class Mix>
Pixels from_four_channels(PictureSize size, const uint8_t* values, Mix mix) {
  Pixels pixels{size, std::vector<uint8_t>(size.pixels() * Pixels::kChannels)};
  for (uint8_t* out = pixels.rgb.data(); out < pixels.rgb.data() + pixels.rgb.size(); values += 4) {
    for (int channel = 0; channel < Pixels::kChannels; ++channel)
      *out++ = (mix(values[channel], values[3]) + 127) / 255;
  }
  return pixels;
}

Pixels on_white(PictureSize size, const uint8_t* rgba) {
  return from_four_channels(size, rgba, [](int value, int alpha) { return value * alpha + 255 * (255 - alpha); });
}

Pixels decode_png(std::string_view file, PictureSize size) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  const Finally free([&] { png_image_free(&image); });
  if (png_image_begin_read_from_memory(&image, file.data(), file.size()) == 0) refuse_damaged(image.message);
  expect_size(size, image.width, image.height);
  image.format = PNG_FORMAT_RGBA;
  image.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;  // As viewers take them.
  std::vector<uint8_t> rgba(size.pixels() * 4);
  if (png_image_finish_read(&image, nullptr, rgba.data(), 0, nullptr) == 0) refuse_damaged(image.message);
  return on_white(size, rgba.data());
}

Pixels decode_jpeg(std::string_view file, PictureSize size) {
  const std::unique_ptr<void, decltype(&tjDestroy)> decoder(tjInitDecompress(), tjDestroy);
  if (!decoder) throw std::bad_alloc();
  // Cameras and editors write many files that draw a mere warning.
  const auto check = [&](int result) {
    if (result != 0 && tjGetErrorCode(decoder.get()) == TJERR_FATAL) refuse_damaged(tjGetErrorStr2(decoder.get()));
  };
  const auto* bytes = reinterpret_cast<const unsigned char*>(file.data());
  int width = 0;
  int height = 0;
  int subsampling = 0;
  int colours = 0;
  // It fails for an unusual subsampling, which does not keep the file from being decoded.
  tjDecompressHeader3(decoder.get(), bytes, file.size(), &width, &height, &subsampling, &colours);
  expect_size(size, width, height);
  const bool is_cmyk = colours == TJCS_CMYK || colours == TJCS_YCCK;
  std::vector<uint8_t> values(size.pixels() * (is_cmyk ? 4 : 3));
  check(tjDecompress2(decoder.get(), bytes, file.size(), values.data(), width, 0, height,
                      is_cmyk ? TJPF_CMYK : TJPF_RGB, TJFLAG_LIMITSCANS));
  // Such files hold how much of each ink is left out.
  return is_cmyk ? from_four_channels(size, values.data(), std::multiplies<int>()) : Pixels{size, std::move(values)};
}

Pixels decode_webp(std::string_view file, PictureSize size) {
  const WebPData data{reinterpret_cast<const uint8_t*>(file.data()), file.size()};
  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> decoder(WebPAnimDecoderNew(&data, nullptr),
                                                                                   WebPAnimDecoderDelete);
  WebPAnimInfo info{};
  if (!decoder || WebPAnimDecoderGetInfo(decoder.get(), &info) == 0) refuse_damaged("its WebP chunks cannot be read");
  expect_size(size, info.canvas_width, info.canvas_height);
  uint8_t* rgba = nullptr;
  int time = 0;
  if (WebPAnimDecoderGetNext(decoder.get(), &rgba, &time) == 0) refuse_damaged("its WebP data cannot be decoded");
  return on_white(size, rgba);
}

Pixels turned_upright(const Pixels& stored, const PictureHeader& header) {
  const int orientation = header.orientation;
  const bool flips_x =
      orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;  // Of the stored one.
  const bool flips_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Pixels upright{header.upright(), std::vector<uint8_t>(stored.rgb.size())};
  uint8_t* out = upright.rgb.data();
  for (int row = 0; row < upright.size.height; ++row) {
    for (int column = 0; column < upright.size.width; ++column) {
      const int y = header.is_on_its_side() ? column : row;
      const int x = header.is_on_its_side() ? row : column;
      out = std::copy_n(stored.at(flips_y ? stored.size.height - 1 - y : y, flips_x ? stored.size.width - 1 - x : x),
                        Pixels::kChannels, out);
    }
  }
  return upright;
}

}  // namespace

Pixels decode_picture(std::string_view file) {
  using Format = PictureHeader::Format;
  const PictureHeader header = read_picture_header(file);
  const auto decode = header.format == Format::kPng    ? decode_png
                      : header.format == Format::kJpeg ? decode_jpeg
                                                       : decode_webp;
  Pixels pixels = decode(file, header.stored);
  if (header.orientation == 1) return pixels;
  return turned_upright(pixels, header);
}

// A progressive JPEG's coefficients are all held, as are two canvases of a WebP.
uint64_t decoding_bytes(const PictureHeader& header) {
  return header.stored.pixels() * (header.is_progressive || header.format == PictureHeader::Format::kWebp ? 12 : 7);
}

}  // namespace coppice
