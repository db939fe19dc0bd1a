#include "backend/gpu_presence.h"
#include "backend/kernel_fixture.h"

// What only a GPU has: kernels that take over at larger sizes, replayed graphs and memory of its own.
namespace coppice {
namespace {

class Gpu : public BackendKernels {};

std::vector<KernelSet> gpu_sets() {
  return tests_gpu() ? std::vector{KernelSet{nullptr, "cuda"}} : std::vector<KernelSet>();
}

INSTANTIATE_TEST_SUITE_P(Cuda, BackendKernels, testing::ValuesIn(gpu_sets()));
INSTANTIATE_TEST_SUITE_P(Cuda, Gpu, testing::ValuesIn(gpu_sets()));
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Gpu);

TEST(GpuSearch, AgreesWithWhetherABackendCanBeMade) {
  if (tests_gpu()) {
    EXPECT_EQ(make_backend("cuda")->description(), "cuda (" + find_gpu().name + ")");
  } else {
    EXPECT_TRUE(is_refused(ErrorKind::kUnsupported, "cannot use CUDA: ", [] { make_backend("cuda"); }));
  }
}

TEST_P(Gpu, APromptsRowsAreBitIdenticalToRowsAlone) {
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

TEST_P(Gpu, ATreesRowsAreBitIdenticalToRowsAloneInATallMatrix) {
  constexpr int kCols = 700;
  constexpr int kOutputs = 20010;
  Values values = normal_values(random_, 32 * kCols);
  for (const Encoding encoding : kEncodings) {
    const MatrixLayout layout = default_layout(kOutputs, kCols, encoding);
    const auto some_tiles = packed_matrix(default_layout(48, kCols, encoding), normal_values(random_, 48 * kCols));
    std::vector<std::byte> tiles;
    while (tiles.size() < layout.bytes()) tiles.insert(tiles.end(), some_tiles.begin(), some_tiles.end());
    const Matrix matrix{layout, device(tiles), {}};
    const auto last_row = [&](int rows) {
      Values out(rows * kOutputs, NAN);
      tested_.project({device(values) + (32 - rows) * kCols, rows, device(values), 1e-6F},
                      std::array{Projection{&matrix, device(out)}});
      return Values(out.end() - kOutputs, out.end());
    };
    const Values alone = last_row(1);
    for (const int rows : {2, 8, 11, 16, 19, 32}) EXPECT_TRUE(last_row(rows) == alone) << to_string(encoding) << rows;
  }
}

TEST_P(Gpu, RepeatedStepsFollowTheirChangingArguments) {
  const auto gpu = make_backend("cuda");
  const Buffer buffer = gpu->allocate(200 * sizeof(float));
  const auto in = buffer.as<float>();
  const auto out = in + 100;
  Values expected(100);
  for (int step = 1; step <= 20; ++step) {
    const Values values(100, static_cast<float>(step));
    gpu->write<float>(values, in);
    for (int i = 0; i < 5; ++i) gpu->sum_rows({{in, 1}, 5 * step, out, true, static_cast<float>(step % 3)});
    for (int i = 0; i < 5 * step; ++i) expected[i] += static_cast<float>(5 * step * (step % 3));
    ASSERT_THAT(gpu->view(out, 100), testing::ElementsAreArray(expected)) << step;
  }
}

TEST_P(Gpu, OutlivesRunningOutOfMemory) {
  const auto gpu = make_backend("cuda");
  const Values values = normal_values(random_, 5'000'000);
  Buffer buffer = gpu->allocate(values.size() * sizeof(float));
  gpu->write<float>(values, buffer.as<float>());
  EXPECT_TRUE(
      is_refused(ErrorKind::kOutOfMemory, "MiB more are needed", [&] { gpu->allocate(2 * find_gpu().total_bytes); }));
  EXPECT_TRUE(std::ranges::equal(gpu->view(buffer.as<float>(), values.size()), values));
  buffer = {};
  EXPECT_EQ(gpu->bytes_in_use(), 0);
  buffer = gpu->allocate(values.size() * sizeof(float));
  EXPECT_TRUE(std::ranges::equal(gpu->view(buffer.as<float>(), values.size()), Values(values.size())));
}

}  // namespace
}  // namespace coppice
