#include "backend/cpu/instruction_sets.h"
#include "backend/kernel_fixture.h"

namespace coppice {
namespace {

struct RandomMatrix {
  RandomMatrix(std::mt19937& random, const MatrixLayout& layout, bool biased)
      : tiles(packed_matrix(layout, normal_values(random, layout.rows * layout.cols, 0.1F))),
        bias(normal_values(random, layout.rows)),
        matrix{layout, device(tiles), biased ? device(bias) : DevicePtr<float>{}} {}

  std::vector<std::byte> tiles;
  Values bias;
  Matrix matrix;
};

Values projected(Backend& backend, const Input& input, const Matrix& matrix) {
  Values out(input.rows * matrix.layout.rows, NAN);
  backend.project(input, std::array{Projection{&matrix, device(out)}});
  return out;
}

TEST_P(BackendKernels, ProductsMatchTheReferenceAtOddSizes) {
  for (const Encoding encoding : kEncodings) {
    for (const auto& [outputs, cols, rows] :
         {std::tuple{1, 1, 1}, {17, 65, 3}, {83, 200, 7}, {150, 576, 2}, {5, 63, 70}}) {
      for (const bool plain : {false, true}) {
        SCOPED_TRACE(fmt::format("{} {}x{} by {}", to_string(encoding), outputs, cols, rows));
        const RandomMatrix weights(random_, {outputs, cols, encoding, plain ? std::nullopt : std::optional(random_())},
                                   !plain);
        Values values = normal_values(random_, rows * cols, 3);
        Values norm = normal_values(random_, cols, 0.3F, 1);
        const Input input{device(values), rows, plain ? DevicePtr<float>{} : device(norm), 1e-5F};
        // A block's only value, once rotated and rounded by pairs, lies just between 63 and 64 in every column.
        const bool has_ties = !plain && cols % kBlockCols == 1 && code_traits(encoding).fills_bytes();
        EXPECT_LT(
            relative_error(projected(tested_, input, weights.matrix), projected(reference_, input, weights.matrix)),
            has_ties ? 1.0 / 63 : tolerance(encoding));
      }
    }
  }
}

TEST_P(BackendKernels, TheLargestCodesDoNotOverflow) {
  for (const Encoding encoding : kEncodings) {
    Values weights;
    for (const float value : {1.0F, -1.0F}) {
      for (int col = 0; col < 128; ++col) weights.push_back(col % 32 == 0 ? 0 : value);
    }
    const MatrixLayout layout{2, 128, encoding, {}};
    const auto tiles = packed_matrix(layout, weights);
    Values values(128, 1);
    values.resize(256, -1);
    EXPECT_THAT(projected(tested_, {device(values), 2, {}, 0}, {layout, device(tiles), {}}),
                testing::Pointwise(testing::FloatNear(1.1F), Values{124, -124, -124, 124}));
  }
}

// A quantiser gives a group's largest magnitude the lowest level, so the highest must be written by hand.
TEST_P(BackendKernels, CodesOfAllOnesDoNotOverflow) {
  Values values(128, 1);
  values.resize(size_t{8} * 128, -1);
  for (const Encoding encoding : kEncodings) {
    if (encoding == Encoding::kF16) continue;
    const MatrixLayout layout{16, 128, encoding, {}};
    auto tiles = packed_matrix(layout, normal_values(random_, 16 * 128));
    visit_block_type(encoding, [&]<class Block>(BlockType<Block>) {
      for (Block& block : std::span(reinterpret_cast<Block*>(tiles.data() + tiles.size()) - 2, 2)) {
        std::memset(block.codes, encoding == Encoding::kFp4 ? 0x77 : 0xFF, sizeof block.codes);
      }
    });
    const Matrix matrix{layout, device(tiles), {}};
    for (const int rows : {2, 8}) {
      expect_agreement(1e-3, [&](Backend& backend) {
        return projected(backend, {device(values), rows, {}, 0}, matrix);
      });
    }
  }
}

TEST_P(BackendKernels, ARowIsBitIdenticalInAnyCompany) {
  for (const Encoding encoding : kEncodings) {
    const RandomMatrix weights(random_, default_layout(70, 150, encoding), true);
    Values values = normal_values(random_, 35 * 150);
    Values alone;
    for (int row = 0; row < 35; ++row) {
      const Values out = projected(twin_, {device(values) + row * 150, 1, {}, 0}, weights.matrix);
      alone.insert(alone.end(), out.begin(), out.end());
    }
    for (int rows = 2; rows <= 35; ++rows) {
      ASSERT_EQ(projected(tested_, {device(values), rows, {}, 0}, weights.matrix),
                Values(alone.begin(), alone.begin() + rows * 70))
          << to_string(encoding) << " with " << rows << " rows";
    }
  }
}

TEST_P(BackendKernels, GatedAndSharedProductsMatchTheReference) {
  Values values = normal_values(random_, 37 * 90, 4);
  const Input input{device(values), 37, {}, 0};
  for (const Encoding encoding : kEncodings) {
    const RandomMatrix gate(random_, default_layout(77, 90, encoding), true);
    const RandomMatrix up(random_, default_layout(77, 90, encoding), true);
    const RandomMatrix other(random_, default_layout(21, 90, Encoding::kQ8), false);
    const Activation activation = encoding == Encoding::kQ4   ? Activation::kSilu
                                  : encoding == Encoding::kQ8 ? Activation::kClampedSwiglu
                                                              : Activation::kGelu;
    const auto run = [&](Backend& backend) {
      Values out(37 * (3 * 77 + 21), 2);
      backend.project_gated(input, gate.matrix, up.matrix, activation, device(out));
      backend.project(input, std::array{Projection{&gate.matrix, device(out) + 37 * 77, true, 0.4F},
                                        Projection{&other.matrix, device(out) + 37 * 3 * 77},
                                        Projection{&up.matrix, device(out) + 37 * 2 * 77, false, 2, 5}});
      return out;
    };
    EXPECT_LT(relative_error(run(tested_), run(reference_)), 1e-3) << to_string(encoding);
  }
}

TEST_P(BackendKernels, WantedOutputsAreThoseOfTheWholeProduct) {
  constexpr int kOutputs = 4500;
  const std::array<int32_t, 5> wanted = {kOutputs - 1, 0, 1055, 1056, 31};
  Values values = normal_values(random_, 35 * 40);
  const RandomMatrix tall(random_, default_layout(kOutputs, 40, Encoding::kQ4), false);
  const RandomMatrix other(random_, default_layout(70, 40, Encoding::kF16), false);
  for (const int rows : {1, 4, 20, 35}) {
    const Input input{device(values), rows};
    Values some(rows * kOutputs, NAN);
    Values others(rows * 70, NAN);
    tested_.project(input, std::array{Projection{&tall.matrix, device(some), false, 1, 0, wanted.data(), wanted.size()},
                                      Projection{&other.matrix, device(others)}});
    EXPECT_EQ(others, projected(tested_, input, other.matrix));
    const Values all = projected(tested_, input, tall.matrix);
    for (int row = 0; row < rows; ++row) {
      for (const int output : wanted) EXPECT_EQ(some[row * kOutputs + output], all[row * kOutputs + output]) << rows;
    }
  }
}

TEST_P(BackendKernels, RowSumsMatchTheReference) {
  Values values = normal_values(random_, 5 * 37);
  Values factors = normal_values(random_, 37);
  expect_agreement(2e-6, [&](Backend& backend) {
    Values out(2 * values.size(), 1);
    backend.sum_rows(
        {.input = {device(values), 3}, .width = 37, .out = device(out), .accumulate = false, .out_gap = 21});
    backend.sum_rows({{device(values), 5, device(factors), 1e-5F},
                      37,
                      device(out) + values.size(),
                      true,
                      0.3F,
                      device(factors),
                      device(factors) + 9});
    return out;
  });
}

TEST_P(BackendKernels, EmbeddingsMatchTheReference) {
  std::vector<TokenId> tokens = {36, 0, 17};
  for (const Encoding encoding : kEncodings) {
    const RandomMatrix table(random_, default_layout(37, 300, encoding), false);
    expect_agreement(2e-6, [&](Backend& backend) {
      Values out(3 * 300, NAN);
      backend.embed(table.matrix, device(tokens), 3, 1.5F, device(out));
      return out;
    });
  }
}

TEST_P(BackendKernels, CopiedRowsMatchTheReference) {
  for (const Encoding encoding : kEncodings) {
    const RandomMatrix table(random_, default_layout(37, 2100, encoding), false);
    const auto run = [&](Backend& backend) {
      std::vector<std::byte> tiles(2 * table.matrix.layout.tile_bytes(), std::byte{1});
      backend.copy_rows(table.matrix, std::array<RowMove, 3>{{{36, 0}, {0, 31}, {36, 1}}}, device(tiles));
      return tiles;
    };
    EXPECT_TRUE(run(tested_) == run(reference_)) << to_string(encoding);
  }
}

TEST_P(BackendKernels, RoutesMatchTheReference) {
  constexpr int kRows = 6;
  constexpr int kExperts = 70;
  constexpr int kActive = 5;
  Values logits = normal_values(random_, kRows * kExperts);
  std::fill_n(logits.begin(), kExperts, 0.5F);  // All equal.
  Values extras = normal_values(random_, kExperts, 0.2F, 1);
  for (int options = 0; options < 8; ++options) {
    expect_agreement(1e-7, [&](Backend& backend) {
      std::vector<Route> routes(kRows * kActive);
      const auto extra = (options & 4) != 0 ? device(extras) : DevicePtr<float>{};
      backend.route({kRows, kExperts, kActive, device(logits), (options & 1) != 0, (options & 2) != 0, 2.5F, extra,
                     extra, device(routes)});
      Values out;
      for (const Route& route : routes) out.insert(out.end(), {static_cast<float>(route.expert), route.weight});
      return out;
    });
  }
}

TEST_P(BackendKernels, ExpertsWithBiasesAndAClampedSwigluMatchTheReference) {
  constexpr int kExperts = 4;
  constexpr int kActive = 2;
  constexpr int kWidth = 70;
  constexpr int kHidden = 45;
  constexpr size_t kBiasBytes = 512;
  for (const auto& [encoding, row_count] : {std::pair{Encoding::kQ4, 1}, {Encoding::kQ8, 7}, {Encoding::kF16, 75}}) {
    const int rows = row_count;
    const MatrixLayout in = default_layout(kHidden, kWidth, encoding);
    const MatrixLayout down = default_layout(kWidth, kHidden, encoding);
    const size_t end = 2 * in.bytes() + down.bytes();
    const ExpertLayout layout{
        in, down, in.bytes(), 2 * in.bytes(), end + 3 * kBiasBytes, end, end + kBiasBytes, end + 2 * kBiasBytes};
    std::vector<std::byte> weights;
    for (int expert = 0; expert < kExperts; ++expert) {
      for (const MatrixLayout& part : {in, in, down}) {
        std::ranges::copy(RandomMatrix(random_, part, false).tiles, std::back_inserter(weights));
      }
      const Values biases = normal_values(random_, 3 * kBiasBytes / sizeof(float), kSwigluLimit);
      std::ranges::copy(std::as_bytes(std::span(biases)), std::back_inserter(weights));
    }
    Values values = normal_values(random_, rows * kWidth);
    Values logits = normal_values(random_, rows * kExperts);
    std::vector<Route> routes(rows * kActive);
    expect_agreement(5 * tolerance(encoding), [&](Backend& backend) {
      backend.route(
          {.rows = rows, .experts = kExperts, .active = kActive, .logits = device(logits), .routes = device(routes)});
      Values out(values.size());
      backend.apply_resident_experts(
          {{device(values), rows}, kActive, device(routes), layout, Activation::kClampedSwiglu, device(out)},
          device(weights), kExperts);
      return out;
    });
  }
}

TEST_P(BackendKernels, ExactExpertsHaveTheSameBitsOnEveryDevice) {
  constexpr int kExperts = 3;
  constexpr int kActive = 2;
  constexpr int kWidth = 1100;
  constexpr int kHidden = 150;
  constexpr size_t kBiasBytes = 4608;
  // The plainest of the sets that have those bits.
  std::unique_ptr<Backend> other;
  for (const auto& [kernels, supported] : instruction_sets()) {
    if (supported && kernels->exact_experts && kernels != GetParam().kernels)
      other = std::make_unique<CpuBackend>(*kernels, cpu_device(*kernels, 1));
  }
  if (!tested_.device().exact_experts || !other) GTEST_SKIP() << "it needs two devices that give those bits";
  for (int trial = 0; const Encoding encoding : kEncodings) {
    if (encoding == Encoding::kF16) continue;
    const int rows = std::array{1, 3, 21}.at(++trial % 3);
    const auto activation =
        std::array{Activation::kSilu, Activation::kGelu, Activation::kClampedSwiglu}.at(trial / 2 % 3);
    const MatrixLayout in{kHidden, kWidth, encoding, trial % 2 == 0 ? std::optional(random_()) : std::nullopt};
    const MatrixLayout down{kWidth, kHidden, encoding, in.rotation};
    const size_t end = 2 * in.bytes() + down.bytes();
    const ExpertLayout layout{
        in, down, in.bytes(), 2 * in.bytes(), end + 3 * kBiasBytes, end, end + kBiasBytes, end + 2 * kBiasBytes};
    const std::array parts{RandomMatrix(random_, in, false).tiles, RandomMatrix(random_, in, false).tiles,
                           RandomMatrix(random_, down, false).tiles};
    std::vector<std::byte> weights;
    for (int expert = 0; expert < kExperts; ++expert) {
      for (const auto& part : parts) weights.insert(weights.end(), part.begin(), part.end());
      const Values biases = normal_values(random_, 3 * kBiasBytes / sizeof(float));
      std::ranges::copy(std::as_bytes(std::span(biases)), std::back_inserter(weights));
    }
    Values values = normal_values(random_, rows * kWidth);
    std::vector<Route> routes;
    for (int row = 0; row < rows; ++row) routes.insert(routes.end(), {{row % 2, 0.37F}, {2, 0.81F}});
    const auto run = [&](Backend& backend) {
      Values out(values.size());
      backend.apply_resident_experts(
          {{device(values), rows}, kActive, device(routes), layout, activation, device(out), false, true},
          device(weights), kExperts);
      return out;
    };
    EXPECT_TRUE(run(tested_) == run(*other))
        << to_string(encoding) << ": " << relative_error(run(tested_), run(*other));
  }
}

TEST_P(BackendKernels, ExpertsMatchTheReferenceHoweverTheyAreBatched) {
  constexpr int kExperts = 5;
  constexpr int kActive = 3;
  constexpr int kWidth = 70;
  for (const auto& [encoding, row_count] : {std::pair{Encoding::kQ4, 1}, {Encoding::kQ4G64, 7}, {Encoding::kF16, 75}}) {
    const int rows = row_count;
    const MatrixLayout in = default_layout(45, kWidth, encoding);
    const MatrixLayout down = default_layout(kWidth, 45, encoding);
    const ExpertLayout layout{in, down, in.bytes(), 2 * in.bytes(), 2 * in.bytes() + down.bytes()};
    std::vector<std::vector<std::byte>> weights(kExperts);
    std::vector<ExpertWeights> experts;
    for (auto& bytes : weights) {
      for (const MatrixLayout& part : {in, in, down}) {
        std::ranges::copy(RandomMatrix(random_, part, false).tiles, std::back_inserter(bytes));
      }
      experts.push_back({static_cast<int>(experts.size()), device(bytes)});
    }
    Values values = normal_values(random_, rows * kWidth);
    Values logits = normal_values(random_, rows * kExperts);
    std::vector<Route> routes(rows * kActive);
    const auto run = [&](Backend& backend, size_t split) {
      backend.route(
          {.rows = rows, .experts = kExperts, .active = kActive, .logits = device(logits), .routes = device(routes)});
      Values out(values.size());
      const ExpertPass pass{{device(values), rows}, kActive, device(routes), layout, Activation::kGelu, device(out)};
      backend.apply_experts(pass, std::span(experts).first(split));
      backend.apply_experts(pass, std::span(experts).subspan(split));
      return out;
    };
    expect_agreement(5 * tolerance(encoding), [&](Backend& backend) { return run(backend, 0); });
    EXPECT_EQ(run(tested_, 0), run(tested_, 2));

    std::vector<std::byte> resident;
    for (const auto& bytes : weights) resident.insert(resident.end(), bytes.begin(), bytes.end());
    Values together(values.size());
    Values parts(kActive * values.size());
    Values summed(values.size());
    ExpertPass pass{{device(values), rows}, kActive, device(routes), layout, Activation::kGelu, device(together)};
    tested_.apply_resident_experts(pass, device(resident), kExperts);
    EXPECT_EQ(together, run(tested_, 0));
    pass.out = device(parts);
    pass.apart = true;
    tested_.apply_experts(pass, std::span(experts).subspan(2));
    tested_.apply_experts(pass, std::span(experts).first(2));
    for (int part = 0; part < kActive; ++part) {
      tested_.sum_rows({{device(parts) + part * values.size(), rows}, kWidth, device(summed)});
    }
    EXPECT_EQ(summed, together);
  }
}

}  // namespace
}  // namespace coppice
