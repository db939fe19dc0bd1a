#include <bit>

#include "backend/kernel_fixture.h"

// Matrices with input and output signs.
namespace coppice {
namespace {

constexpr std::array kSignedEncodings = {Encoding::kQ4G32, Encoding::kQ4G64, Encoding::kQ8, Encoding::kQ8S};

Values random_signs(std::mt19937& random, int count) {
  Values signs(count);
  for (float& sign : signs) sign = random() % 2 == 0 ? 1 : -1;
  return signs;
}

struct SignedMatrix {
  SignedMatrix(std::mt19937& random, int rows, Values& input_signs, Encoding encoding)
      : layout{rows, static_cast<int>(input_signs.size()), encoding, 0},
        tiles(packed_matrix(layout, normal_values(random, rows * input_signs.size(), 0.1F))),
        bias(normal_values(random, rows)),
        output_signs(random_signs(random, rows)),
        matrix{layout, device(tiles), device(bias), device(input_signs), device(output_signs)} {}

  MatrixLayout layout;
  std::vector<std::byte> tiles;
  Values bias;
  Values output_signs;
  Matrix matrix;
};

TEST_P(BackendKernels, SignedProductsAreThoseOfTheWeightsThatTheyStandFor) {
  constexpr int kCols = 96;
  Values signs = random_signs(random_, kCols);
  const SignedMatrix weights(random_, 160, signs, Encoding::kQ8S);
  Values values = normal_values(random_, kCols);
  Values expected = weights.bias;
  Values row(kCols);
  for (unsigned stored = 0; stored < 160; ++stored) {
    unpack_row(weights.layout, weights.tiles.data(), stored, row);
    float sum = 0;
    for (int col = 0; col < kCols; ++col) sum += row[col] * signs[col] * values[col];
    for (unsigned i = 0, first = stored / 32 * 32; i < 32; ++i) {
      const float entry = (std::popcount(i & stored) % 2 == 0 ? 1 : -1) / std::sqrt(32.0F);
      expected[first + i] += weights.output_signs[first + i] * entry * sum;
    }
  }
  for (Backend* backend : std::initializer_list<Backend*>{&tested_, &reference_}) {
    Values out(160, NAN);
    backend->project({device(values), 1}, std::array{Projection{&weights.matrix, device(out)}});
    EXPECT_LT(relative_error(out, expected), 0.015);  // The input is rounded to int8.
  }
}

TEST_P(BackendKernels, SignedProductsMatchTheReferenceWhenGatedSharedOrAddedUp) {
  constexpr int kCols = 160;
  constexpr int kOutputs = 352;
  Values signs = random_signs(random_, kCols);
  Values other_signs = random_signs(random_, kCols);
  Values norm = normal_values(random_, kCols, 0.3F, 1);
  for (const Encoding encoding : kSignedEncodings) {
    const SignedMatrix gate(random_, kOutputs, signs, encoding);
    const SignedMatrix up(random_, kOutputs, signs, encoding);
    const SignedMatrix other(random_, 32, other_signs, encoding);
    SignedMatrix head(random_, 21, signs, encoding);
    head.matrix.output_signs = {};
    for (const int rows : {1, 5, 37}) {
      SCOPED_TRACE(fmt::format("{} by {}", to_string(encoding), rows));
      Values values = normal_values(random_, rows * kCols, 4);
      const Input input{device(values), rows, device(norm), 1e-5F};
      expect_agreement(1e-3, [&](Backend& backend) {
        Values out(rows * (3 * kOutputs + 32 + 21), 2);
        const auto after = [&](int outputs) { return device(out) + rows * outputs; };
        backend.project_gated(input, gate.matrix, up.matrix, Activation::kSilu, device(out));
        backend.project(input, std::array{Projection{&gate.matrix, after(kOutputs), true, 0.4F},
                                          Projection{&head.matrix, after(3 * kOutputs + 32)},
                                          Projection{&up.matrix, after(2 * kOutputs), false, 2, 5},
                                          Projection{&other.matrix, after(3 * kOutputs), true}});
        return out;
      });
    }
  }
}

// A GPU takes so many rows of so tall a matrix in two runs.
TEST_P(BackendKernels, ASignedRowIsBitIdenticalInAnyCompany) {
  const bool on_gpu = GetParam().kernels == nullptr;
  const int outputs = on_gpu ? 32768 : 96;
  Values signs = random_signs(random_, 64);
  const SignedMatrix gate(random_, outputs, signs, Encoding::kQ4G32);
  const SignedMatrix up(random_, outputs, signs, Encoding::kQ4G32);
  const int most = on_gpu ? 300 : 35;
  Values values = normal_values(random_, most * 64);
  const auto last_row = [&](int first, int rows) {
    Values out(rows * outputs);
    const Input input{device(values) + first * 64, rows};
    tested_.project_gated(input, gate.matrix, up.matrix, Activation::kSilu, device(out));
    tested_.project(input, std::array{Projection{&up.matrix, device(out), true}});
    return Values(out.end() - outputs, out.end());
  };
  for (const int rows : {2, 7, 16, 33, most}) EXPECT_EQ(last_row(0, rows), last_row(rows - 1, 1)) << rows;
}

TEST_P(BackendKernels, AnEmbeddingTakesItsInputSigns) {
  Values signs = random_signs(random_, 96);
  SignedMatrix table(random_, 40, signs, Encoding::kQ4G32);
  table.matrix.output_signs = {};
  std::vector<TokenId> tokens = {33};
  Values expected(96);
  unpack_row(table.layout, table.tiles.data(), 33, expected);
  for (int col = 0; col < 96; ++col) expected[col] *= 2 * signs[col];
  Values out(96, NAN);
  tested_.embed(table.matrix, device(tokens), 1, 2, device(out));
  EXPECT_LT(relative_error(out, expected), 1e-6);
}

}  // namespace
}  // namespace coppice
