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
  for (const auto& [output_count, col_count] : {std::pair{20010, 700}, {50010, 130}, {14400, 2500}, {2010, 5000}}) {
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

TEST_P(Gpu, CopiesThatShareALaunchKeepTheirOrder) {
  constexpr int kLength = 8;
  const auto gpu = make_backend("cuda");
  Values expected = normal_values(random_, 400 * kLength);
  const Buffer buffer = gpu->allocate(expected.size() * sizeof(float));
  gpu->write<float>(expected, buffer.as<float>());
  for (const size_t places : {400, 3, 30}) {
    for (int i = 0; i < 300; ++i) {
      const size_t from = random_() % (places - 1) * kLength + (random_() % 20 == 0 ? kLength / 2 : 0);
      const size_t to = (i % 2 == 0 ? random_() % places : from / kLength + 1) * kLength;
      if (from + kLength > to && to + kLength > from) continue;
      gpu->copy(buffer.as<float>() + from, kLength, buffer.as<float>() + to);
      std::copy_n(&expected[from], kLength, &expected[to]);
    }
    EXPECT_THAT(gpu->view(buffer.as<float>(), expected.size()), testing::ElementsAreArray(expected)) << places;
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

TEST_P(Gpu, AnAnnouncedViewShowsWhatWasQueuedBeforeIt) {
  const auto gpu = make_backend("cuda");
  const Buffer buffer = gpu->allocate(3 * sizeof(float));
  const auto values = buffer.as<float>();
  gpu->write<float>(std::array{1.0F}, values);
  for (int i = 0; i < 2; ++i) {
    gpu->sum_rows({{values + i, 1}, 1, values + i + 1, false, 3});
    gpu->expect_view((values + i + 1).as<const std::byte>(), sizeof(float));
  }
  EXPECT_EQ(gpu->view(values + 1, 1)[0], 3);
  EXPECT_EQ(gpu->view(values + 2, 1)[0], 9);
  gpu->clear(values + 2, 1);
  EXPECT_EQ(gpu->view(values + 2, 1)[0], 0);
}

TEST_P(Gpu, SelectsTheBestOfSplitRowsWithTiesAndNan) {
  constexpr int kFirst = 33001;
  constexpr int kSecond = 70;
  constexpr int kStride = 128;
  const auto gpu = make_backend("cuda");
  Values values = normal_values(random_, 3 * (kFirst + kStride), 4);
  for (int i = 0; i < kFirst; ++i) values[i] = std::round(values[i]);
  std::fill_n(&values[kFirst], kFirst, NAN);
  const Buffer buffer = gpu->allocate(values.size() * sizeof(float));
  gpu->write<float>(values, buffer.as<float>());
  const auto value_at = [&](int row, int col) {
    return std::fmax(values[col < kFirst ? row * kFirst + col : 3 * kFirst + row * kStride + col - kFirst], -INFINITY);
  };
  for (const int count : {1, 128, 4096, kFirst + kSecond}) {
    const auto best = gpu->accelerator()->select_best(
        {buffer.as<float>(), buffer.as<float>() + 3 * kFirst, 3, kFirst, kSecond, kStride}, count);
    for (int row = 0; row < 3; ++row) {
      Values left(kFirst + kSecond);
      for (int col = 0; col < std::ssize(left); ++col) left[col] = value_at(row, col);
      float lowest = INFINITY;
      for (const auto [col, value] : best.subspan(row * count, count)) {
        ASSERT_EQ(std::exchange(left.at(col), NAN), value) << count << " " << row;
        lowest = std::min(lowest, value);
      }
      EXPECT_TRUE(std::ranges::none_of(left, [&](float value) { return value > lowest; })) << count << " " << row;
    }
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
