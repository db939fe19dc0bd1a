#include "backend/deferred_gpu.h"
#include "backend/gpu_presence.h"
#include "backend/kernel_fixture.h"

#ifdef COPPICE_HAS_CUDA
#include "backend/cuda/card.h"
#endif

// The GPUs that the backend tests run on, and what only a GPU does.
namespace coppice {
namespace {

// The second set has the kernels that a consumer card would get.
std::vector<KernelSet> gpu_sets() {
  if (!tests_gpu()) return {};
  std::vector sets{KernelSet{nullptr, "cuda", [] { return make_backend("cuda"); }}};
#ifdef COPPICE_HAS_CUDA
  sets.push_back({nullptr, "cuda_8_6", []() -> std::unique_ptr<Backend> {
                    const DeviceInfo device =
                        cuda::on_card(choose_devices("cuda").gpu.value(),
                                      {.multiprocessors = 28, .shared_bytes = 99 << 10, .integer_products = true});
                    return device.make_backend(device);
                  }});
#endif
  return sets;
}

std::vector<KernelSet> vulkan_sets() {
  if (!tests_vulkan()) return {};
  return {{nullptr, "vulkan", [] { return make_test_backend("vulkan"); }},
          {nullptr, "vulkan_flipped", [] { return make_test_backend("vulkan_flipped"); }}};
}

INSTANTIATE_TEST_SUITE_P(Vulkan, BackendKernels, testing::ValuesIn(vulkan_sets()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Vulkan, Gpu, testing::ValuesIn(vulkan_sets()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Cuda, BackendKernels, testing::ValuesIn(gpu_sets()));
INSTANTIATE_TEST_SUITE_P(Cuda, Gpu, testing::ValuesIn(gpu_sets()));
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Gpu);

TEST(GpuSearch, AgreesWithWhetherABackendCanBeMade) {
  if (tests_gpu()) {
    EXPECT_EQ(make_backend("cuda")->description(), "cuda (" + list_devices().devices.at(1).name + ")");
  } else {
    EXPECT_TRUE(is_refused(ErrorKind::kUnsupported, "cannot use CUDA: ", [] { make_backend("cuda"); }));
  }
}

TEST(Devices, AreRefusedByName) {
  for (const char* choice : {"", "gpu", "cuda:", "cuda:x", "cuda:-1", "cuda:99999999999", "cpu:0"}) {
    EXPECT_TRUE(is_refused(ErrorKind::kInvalidArgument, "must be auto, cpu, cuda, vulkan or an id", [&] {
      choose_devices(choice);
    })) << choice;
  }
  const char* absence = tests_gpu() ? "there is no device cuda:99" : "cannot use CUDA";
  EXPECT_TRUE(is_refused(ErrorKind::kUnsupported, absence, [] { choose_devices("cuda:99"); }));
}

TEST_P(Gpu, SelectsTheBestOfSplitRowsWithTiesAndNan) {
  constexpr int kFirst = 33001;
  constexpr int kSecond = 70;
  constexpr int kStride = 128;
  const auto gpu = GetParam().make_gpu();
  if (gpu->sampler() == nullptr) GTEST_SKIP() << "the host selects for it";
  Values values = normal_values(random_, 3 * (kFirst + kStride), 4);
  for (int i = 0; i < kFirst; ++i) values[i] = std::round(values[i]);
  std::fill_n(&values[kFirst], kFirst, NAN);
  const Buffer buffer = gpu->allocate(values.size() * sizeof(float));
  gpu->write<float>(values, buffer.as<float>());
  const auto value_at = [&](int row, int col) {
    return std::fmax(values[col < kFirst ? row * kFirst + col : 3 * kFirst + row * kStride + col - kFirst], -INFINITY);
  };
  for (const int count : {1, 128, 4096, kFirst + kSecond}) {
    const auto best = gpu->sampler()->select_best(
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
  const auto gpu = GetParam().make_gpu();
  const Values values = normal_values(random_, 5'000'000);
  Buffer buffer = gpu->allocate(values.size() * sizeof(float));
  gpu->write<float>(values, buffer.as<float>());
  EXPECT_TRUE(is_refused(ErrorKind::kOutOfMemory, "MiB more are needed",
                         [&] { gpu->allocate(2 * gpu->device().memory_bytes); }));
  EXPECT_TRUE(std::ranges::equal(gpu->view(buffer.as<float>(), values.size()), values));
  buffer = {};
  EXPECT_EQ(gpu->bytes_in_use(), 0);
  buffer = gpu->allocate(values.size() * sizeof(float));
  EXPECT_TRUE(std::ranges::equal(gpu->view(buffer.as<float>(), values.size()), Values(values.size())));
}

}  // namespace
}  // namespace coppice
