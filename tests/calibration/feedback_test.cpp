#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "calibration/feedback_quantizer.h"
#include "format/random_values.h"
#include "format/support.h"

namespace coppice {
namespace {

constexpr int kOutputs = 37;
constexpr int kInputs = 200;
const MatrixLayout kOddLayout = default_layout(kOutputs, kInputs, Encoding::kQ4);

std::vector<float> random_values(int count, int seed) {
  std::mt19937 random(seed);
  return normal_values(random, count);
}

// Rows that mostly lie in 24 directions, as real activations lie in few.
std::vector<float> correlated_rows(int count, int seed) {
  constexpr int kDirections = 24;
  const std::vector<float> directions = random_values(kDirections * kInputs, 1);
  const std::vector<float> amounts = random_values(count * kDirections, seed);
  std::vector<float> rows = random_values(count * kInputs, seed + 100);
  for (int i = 0; i < count * kInputs; ++i) {
    for (int k = 0; k < kDirections; ++k) {
      rows[i] += amounts[i / kInputs * kDirections + k] * directions[k * kInputs + i % kInputs];
    }
  }
  return rows;
}

std::vector<std::byte> pack_for(const std::vector<float>& weights, const std::vector<float>& inputs) {
  InputStatistics statistics(kInputs);
  for (size_t at = 0; at < inputs.size(); at += kInputs) statistics.add(std::span(inputs).subspan(at, kInputs));
  std::vector<std::byte> tiles(kOddLayout.bytes(), std::byte{0xFF});
  pack_rows_with_feedback(kOddLayout, std::move(statistics).into_cost(kOddLayout.rotation.value_or(0)), weights, tiles);
  return tiles;
}

double output_error(const std::vector<float>& weights, const std::vector<std::byte>& tiles,
                    const std::vector<float>& inputs) {
  double sum = 0;
  std::vector<float> errors(kInputs);
  for (int row = 0; row < kOutputs; ++row) {
    unpack_row(kOddLayout, tiles.data(), row, errors);
    for (int col = 0; col < kInputs; ++col) errors[col] -= weights[row * kInputs + col];
    for (size_t at = 0; at < inputs.size(); at += kInputs) {
      sum += std::pow(std::inner_product(errors.begin(), errors.end(), &inputs[at], 0.0), 2);
    }
  }
  return sum;
}

class Feedback : public testing::Test {
 protected:
  double error_against_plain_rounding(const std::vector<float>& calibration, const std::vector<float>& unseen) {
    std::vector<std::byte> plain(kOddLayout.bytes());
    pack_rows(kOddLayout, weights_, plain);
    return output_error(weights_, pack_for(weights_, calibration), unseen) / output_error(weights_, plain, unseen);
  }

  std::vector<float> weights_ = random_values(kOutputs * kInputs, 7);
};

TEST_F(Feedback, CutsTheErrorOnInputsItHasNotSeen) {
  EXPECT_LT(error_against_plain_rounding(correlated_rows(1100, 2), correlated_rows(100, 3)), 0.35);
}

TEST_F(Feedback, IsNotSwayedByOneHugeInput) {
  std::vector<float> calibration = correlated_rows(1100, 2);
  calibration[5] = 1e7;
  EXPECT_LT(error_against_plain_rounding(calibration, correlated_rows(100, 3)), 0.35);
}

TEST_F(Feedback, DoesLittleHarmWithNothingToLearn) {
  const std::vector<float> unseen = random_values(200 * kInputs, 4);
  EXPECT_LT(error_against_plain_rounding(std::vector<float>(10 * kInputs), unseen), 1.1);
  EXPECT_LT(error_against_plain_rounding(random_values(64 * kInputs, 5), unseen), 1.1);
}

TEST_F(Feedback, KeepsARowOfZeros) {
  std::fill_n(weights_.begin(), kInputs, 0.0F);
  std::vector<float> row(kInputs, 1);
  unpack_row(kOddLayout, pack_for(weights_, correlated_rows(100, 2)).data(), 0, row);
  EXPECT_EQ(row, std::vector<float>(kInputs));
}

TEST_F(Feedback, RefusesInputsThatAreNotFinite) {
  EXPECT_TRUE(is_refused(ErrorKind::kCorrupt, "not finite", [&] { pack_for(weights_, std::vector(kInputs, NAN)); }));
}

}  // namespace
}  // namespace coppice
