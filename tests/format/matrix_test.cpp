#include "base/half.h"
#include "format/affine.h"
#include "format/centred.h"
#include "format/random_values.h"
#include "format/rotation.h"
#include "format/support.h"

namespace coppice {
namespace {

std::vector<float> unpacked(const MatrixLayout& layout, const std::vector<std::byte>& tiles) {
  std::vector<float> out(layout.rows * layout.cols);
  for (int row = 0; row < layout.rows; ++row) {
    unpack_row(layout, tiles.data(), row, std::span(out).subspan(row * layout.cols, layout.cols));
  }
  return out;
}

std::vector<float> round_trip(const MatrixLayout& layout, std::span<const float> values) {
  return unpacked(layout, packed_matrix(layout, values));
}

// Codes of a K-quant: each 256 columns have an f16 factor, and each group a signed multiple of it as its scale.
TEST(Matrix, CodesWithoutBiasesMoveExactly) {
  std::mt19937 random(1);
  for (const Encoding encoding : {Encoding::kQ6, Encoding::kQ4G16, Encoding::kQ4S, Encoding::kQ8S}) {
    const auto [bits, group, centre] = code_traits(encoding);
    const MatrixLayout layout{19, 288, encoding, std::nullopt};
    std::vector<uint8_t> codes;
    std::vector<float> scales;
    std::vector<float> biases;
    std::vector<float> expected;
    float factor = 0;
    for (int at = 0; at < layout.rows * layout.cols; ++at) {
      if (at % layout.cols % 256 == 0) factor = half_to_float(random() % 0x1800 | (random() & 0x8000));
      if (at % group == 0) {
        scales.push_back(group == 16 ? factor * static_cast<int8_t>(random()) : factor);
        biases.push_back(-centre * scales.back());
      }
      codes.push_back(random() % (1 << bits));
      expected.push_back(scales.back() * (codes.back() - centre));
    }
    std::vector<std::byte> tiles(layout.bytes());
    pack_codes(layout, {codes, scales, biases}, tiles);
    EXPECT_EQ(unpacked(layout, tiles), expected) << to_string(encoding);
  }
}

TEST(Matrix, WeightsTrainedForQ4StayOnTheirLevels) {
  std::mt19937 random(1);
  std::vector<float> trained;
  std::vector<float> as_bf16;
  for (int group = 0; group < 200; ++group) {
    const float scale = half_to_float(0x1400 + random() % 0x1000);
    const int lowest = -8 + group % 5;  // Not every group reaches the ends of the range.
    for (int col = 0; col < 32; ++col) {
      trained.push_back(scale * (lowest + static_cast<int>(random() % (-2 * lowest))));
      as_bf16.push_back(std::bit_cast<float>((std::bit_cast<uint32_t>(trained.back()) + 0x8000) & 0xFFFF0000));
    }
  }
  EXPECT_TRUE(lies_on_q4s_levels(as_bf16));
  EXPECT_LT(relative_error(round_trip({20, 320, Encoding::kQ4S, {}}, as_bf16), trained), 0.001);
  EXPECT_FALSE(lies_on_q4s_levels(normal_values(random, 6400)));
  EXPECT_FALSE(lies_on_q4s_levels(std::vector<float>(6400)));
}

TEST(Matrix, EachEncodingLosesNoMoreThanItsWidthExplains) {
  std::mt19937 random(1);
  for (const auto& [rows, cols] : {std::pair{37, 576}, {16, 64}, {33, 100}}) {
    const auto values = normal_values(random, rows * cols, 0.05F);
    EXPECT_LT(relative_error(round_trip(default_layout(rows, cols, Encoding::kF16), values), values), 0.0003);
    EXPECT_LT(relative_error(round_trip(default_layout(rows, cols, Encoding::kQ8), values), values), 0.006);
    EXPECT_LT(relative_error(round_trip(default_layout(rows, cols, Encoding::kQ6), values), values), 0.019);
    EXPECT_LT(relative_error(round_trip(default_layout(rows, cols, Encoding::kQ5), values), values), 0.037);
    // Plain rounding between a group's extremes leaves 0.078.
    EXPECT_LT(relative_error(round_trip(default_layout(rows, cols, Encoding::kQ4), values), values), 0.075);
  }
}

TEST(Matrix, ACopiedRowIsTheSameInEveryEncoding) {
  std::mt19937 random(1);
  for (const Encoding encoding : kEncodings) {
    const MatrixLayout layout{37, 130, encoding, std::nullopt};
    std::vector<std::byte> from(layout.bytes());
    std::vector<std::byte> to(layout.bytes());
    for (std::byte& byte : from) byte = std::byte(random() % 64);
    copy_row(layout, from.data(), 35, to.data(), 17);
    const auto row_of = [&](const std::vector<std::byte>& tiles, int row) {
      std::vector<float> values(layout.cols);
      unpack_row(layout, tiles.data(), row, values);
      return values;
    };
    EXPECT_EQ(row_of(to, 17), row_of(from, 35)) << to_string(encoding);
    for (const int neighbour : {16, 18}) EXPECT_THAT(row_of(to, neighbour), testing::Each(0));
  }
}

TEST(Matrix, FlatRowsSurvive) {
  for (const Encoding encoding : {Encoding::kQ4, Encoding::kQ5, Encoding::kQ6, Encoding::kQ8}) {
    for (const float value : {0.0F, 0.25F, -3.0F}) {
      const std::vector<float> values(3 * 128, value);
      for (const MatrixLayout& layout : {default_layout(3, 128, encoding), MatrixLayout{3, 128, encoding, {}}}) {
        EXPECT_THAT(round_trip(layout, values), testing::Each(testing::FloatNear(value, 0.1F * std::abs(value))));
      }
    }
  }
}

TEST(Matrix, RefusesWhatItCannotStore) {
  for (const Encoding encoding : kEncodings) {
    for (const float value : {NAN, INFINITY, 1e9F}) {
      std::vector<float> values(64);
      values[5] = value;
      EXPECT_TRUE(is_refused(ErrorKind::kCorrupt, "cannot store",
                             [&] { packed_matrix(default_layout(1, 64, encoding), values); }));
    }
  }
}

TEST(Rotation, SpreadsAnOutlierEvenlyAndCanBeUndone) {
  std::vector<float> values(64);
  values[40] = std::sqrt(32.0F);
  const auto original = values;
  rotate(values, 0x123456789ABCDEF0);
  for (int i = 0; i < 64; ++i) EXPECT_NEAR(std::abs(values[i]), i < 32 ? 0 : 1, 1e-6);
  unrotate(values, 0x123456789ABCDEF0);
  EXPECT_LT(relative_error(values, original), 1e-6);
}

}  // namespace
}  // namespace coppice
