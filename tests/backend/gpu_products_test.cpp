#include "backend/kernel_fixture.h"

// The product kernels that take over at larger sizes.
namespace coppice {
namespace {

TEST_P(Gpu, APromptsRowsAreBitIdenticalToRowsAlone) {
  if (tested_.device().is_software) GTEST_SKIP() << "it would take minutes";
  constexpr int kRows = 1100;
  constexpr int kCols = 1130;
  constexpr int kOutputs = 1050;
  Values values = normal_values(random_, kRows * kCols);
  for (const Encoding encoding : kEncodings) {
    const MatrixLayout layout = default_layout(kOutputs, kCols, encoding);
    const auto tiles = packed_matrix(layout, normal_values(random_, kOutputs * kCols, 0.1F));
    const Matrix matrix{layout, device(tiles), device(values)};
    const auto run = [&](int first, int rows) {
      const Input input{device(values) + first * kCols, rows};
      std::array out = {Values(rows * kOutputs, 1), Values(rows * kOutputs, NAN)};
      tested_.project(input, std::array{Projection{&matrix, device(out[0]), true}});
      tested_.project_gated(input, matrix, matrix, Activation::kSilu, device(out[1]));
      return out;
    };
    const auto all = run(0, kRows);
    for (const auto& [first, rows] : {std::pair{0, 1}, {500, 13}, {kRows - 32, 32}}) {
      const auto some = run(first, rows);
      for (const int part : {0, 1}) {
        EXPECT_TRUE(std::equal(some[part].begin(), some[part].end(), &all[part][first * kOutputs]))
            << to_string(encoding) << " from row " << first;
      }
    }
  }
}

// Repeats a few random tiles, since packing them all would take long.
std::vector<std::byte> repeated_tiles(std::mt19937& random, const MatrixLayout& layout) {
  constexpr int kRows = 7 * kTileRows;
  const auto some = packed_matrix(default_layout(kRows, layout.cols, layout.encoding),
                                  normal_values(random, kRows * layout.cols, 0.1F));
  std::vector<std::byte> tiles;
  while (tiles.size() < layout.bytes()) tiles.insert(tiles.end(), some.begin(), some.end());
  tiles.resize(layout.bytes());
  return tiles;
}

TEST_P(Gpu, ATreesRowsAreBitIdenticalToRowsAloneInATallMatrix) {
  if (tested_.device().is_software) GTEST_SKIP() << "it would take minutes";
  for (const auto& [output_count, col_count] :
       {std::pair{20010, 700}, {50010, 130}, {14400, 2500}, {2010, 5000}, {9000, 1030}}) {
    const int outputs = output_count;
    const int cols = col_count;
    Values values = normal_values(random_, 32 * cols);
    for (const Encoding encoding : kEncodings) {
      const MatrixLayout layout = default_layout(outputs, cols, encoding);
      const auto tiles = repeated_tiles(random_, layout);
      const Matrix matrix{layout, device(tiles), {}};
      const auto last_rows = [&](int rows) {
        const Input input{device(values) + (32 - rows) * cols, rows, device(values), 1e-6F};
        Values plain(rows * outputs, NAN);
        Values gated(rows * outputs, NAN);
        tested_.project(input, std::array{Projection{&matrix, device(plain)}});
        tested_.project_gated(input, matrix, matrix, Activation::kSilu, device(gated));
        return std::pair{Values(plain.end() - outputs, plain.end()), Values(gated.end() - outputs, gated.end())};
      };
      const auto alone = last_rows(1);
      for (const int rows : {2, 8, 11, 16, 19, 32})
        EXPECT_TRUE(last_rows(rows) == alone) << to_string(encoding) << " " << outputs << " by " << rows;
    }
  }
}

TEST_P(Gpu, ATreesRowsAreBitIdenticalToRowsAloneAmongManyExperts) {
  constexpr int kExperts = 40;
  constexpr int kActive = 8;
  constexpr int kWidth = 640;
  const MatrixLayout in = default_layout(330, kWidth, Encoding::kQ4);
  const MatrixLayout down = default_layout(kWidth, 330, Encoding::kQ4);
  const ExpertLayout layout{in, down, in.bytes(), 2 * in.bytes(), 2 * in.bytes() + down.bytes()};
  std::vector<std::byte> weights;
  for (int i = 0; i < 3 * kExperts; ++i) {
    const auto tiles = repeated_tiles(random_, i % 3 == 2 ? down : in);
    weights.insert(weights.end(), tiles.begin(), tiles.end());
  }
  Values values = normal_values(random_, 32 * kWidth);
  const auto last_row = [&](int rows) {
    std::vector<Route> routes(rows * kActive);
    Values out(rows * kWidth);
    tested_.route({.rows = rows,
                   .experts = kExperts,
                   .active = kActive,
                   .logits = device(values) + (32 - rows) * kExperts,
                   .routes = device(routes)});
    tested_.apply_resident_experts({{device(values) + (32 - rows) * kWidth, rows},
                                    kActive,
                                    device(routes),
                                    layout,
                                    Activation::kGelu,
                                    device(out)},
                                   device(weights), kExperts);
    return Values(out.end() - kWidth, out.end());
  };
  for (const int rows : {2, 5, 32}) EXPECT_TRUE(last_row(rows) == last_row(1)) << rows;
}

}  // namespace
}  // namespace coppice
