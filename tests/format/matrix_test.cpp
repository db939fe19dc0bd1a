#include "format/random_values.h"
#include "format/rotation.h"
#include "format/support.h"

namespace coppice {
namespace {

std::vector<float> round_trip(const MatrixLayout& layout, std::span<const float> values) {
  const auto tiles = packed_matrix(layout, values);
  std::vector<float> out(values.size());
  for (int row = 0; row < layout.rows; ++row) {
    unpack_row(layout, tiles.data(), row, std::span(out).subspan(row * layout.cols, layout.cols));
  }
  return out;
}

TEST(Matrix, EachEncodingLosesNoMoreThanItsWidthExplains) {
  std::mt19937 random(1);
  for (const auto& [rows, cols] : {std::pair{37, 576}, {16, 64}, {33, 100}}) {
    const auto values = normal_values(random, rows * cols, 0.05F);
    EXPECT_LT(relative_error(round_trip(default_layout(rows, cols, Encoding::kF16), values), values), 0.0003);
    EXPECT_LT(relative_error(round_trip(default_layout(rows, cols, Encoding::kQ8), values), values), 0.006);
    // Plain rounding between a group's extremes leaves 0.078.
    EXPECT_LT(relative_error(round_trip(default_layout(rows, cols, Encoding::kQ4), values), values), 0.075);
  }
}

TEST(Matrix, ACopiedRowIsTheSameInEveryEncoding) {
  std::mt19937 random(1);
  for (const Encoding encoding : {Encoding::kQ4, Encoding::kQ8, Encoding::kF16, Encoding::kQ4G32, Encoding::kQ4G64}) {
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
  for (const Encoding encoding : {Encoding::kQ4, Encoding::kQ8}) {
    for (const float value : {0.0F, 0.25F, -3.0F}) {
      const std::vector<float> values(3 * 128, value);
      for (const MatrixLayout& layout : {default_layout(3, 128, encoding), MatrixLayout{3, 128, encoding, {}}}) {
        EXPECT_THAT(round_trip(layout, values), testing::Each(testing::FloatNear(value, 0.1F * std::abs(value))));
      }
    }
  }
}

TEST(Matrix, RefusesWhatItCannotStore) {
  for (const Encoding encoding : {Encoding::kQ4, Encoding::kQ8, Encoding::kF16}) {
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
