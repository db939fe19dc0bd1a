#include "calibration/calibration.h"

#include <algorithm>

#include "model/tiny_model.h"

namespace coppice {
namespace {

// Few tokens, so that even a random model's activations keep to few directions.
std::vector<TokenId> narrow_text(unsigned seed) {
  std::mt19937 random(seed);
  std::vector<TokenId> tokens = random_tokens(random, 150);
  for (TokenId& token : tokens) token %= 5;
  return tokens;
}

class Calibration : public testing::TestWithParam<const char*> {
 protected:
  Calibration() {
    info_.spec = tiny_spec(GetParam());
    write_tiny_model(folder_ / "wide", Encoding::kQ8, 1, info_);
  }

  // The tensors whose names start with `prefix` are rounded to q4, but for those that are never quantised.
  void calibrate(const char* name, std::string_view prefix, const std::vector<std::vector<TokenId>>& samples) {
    std::vector<EntryPlan> entries;
    for (const TensorSpec& tensor : tensors_of(info_.spec)) {
      std::optional<MatrixLayout> layout = stored_layout(tensor, Encoding::kQ8);
      if (layout && layout->encoding == Encoding::kQ8 && tensor.name.starts_with(prefix))
        layout->encoding = Encoding::kQ4;
      entries.push_back({tensor.name, sizeof(float) * tensor.rows * tensor.cols, layout});
    }
    const File file = File::open_to_write(folder_ / name);
    PackedWriter writer(file, lay_out_entries(entries));
    std::vector<double> shares;
    write_calibrated_tensors(PackedFile(folder_ / "wide"), info_.spec, samples, writer,
                             [&](double share) { shares.push_back(share); });
    writer.finish();
    EXPECT_TRUE(std::ranges::is_sorted(shares));
    if (!samples.empty()) {
      EXPECT_NEAR(shares.back(), 1, 0.01);
    }
  }

  std::vector<float> logits_of(const char* name) {
    Model model(*backend_, PackedFile(folder_ / name), info_.spec);
    Sequence sequence = model.new_sequence();
    const std::vector<TokenId> text = narrow_text(9);
    const auto logits = model.forward({.sequence = &sequence, .prompt = text, .logit_rows = 150}).logits;
    return {logits.begin(), logits.end()};
  }

  // With no samples, nothing is learnt and every matrix is rounded plainly.
  double error_against_plain_rounding(std::string_view prefix) {
    calibrate("careful", prefix, {narrow_text(1), narrow_text(2), narrow_text(3)});
    calibrate("plain", prefix, {});
    const std::vector<float> exact = logits_of("wide");
    return relative_error(logits_of("careful"), exact) / relative_error(logits_of("plain"), exact);
  }

  TemporaryFolder folder_;
  ModelInfo info_;
  std::unique_ptr<Backend> backend_ = make_backend("cpu");
};

TEST_P(Calibration, BringsTheLayersCloserOnAnotherText) { EXPECT_LT(error_against_plain_rounding("layers."), 0.85); }

INSTANTIATE_TEST_SUITE_P(EveryBlock, Calibration,
                         testing::Values("{}", kTinyQwenMixture, kTinyGemmaMixture, kTinyLfmMixture, kTinyGptOss));

using HeadCalibration = Calibration;

TEST_P(HeadCalibration, BringsItCloserOnAnotherText) { EXPECT_LT(error_against_plain_rounding("head"), 0.85); }

INSTANTIATE_TEST_SUITE_P(Untied, HeadCalibration, testing::Values(R"({"tie_word_embeddings": false})"));

}  // namespace
}  // namespace coppice
