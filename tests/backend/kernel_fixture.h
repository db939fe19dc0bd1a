#pragma once

#include "backend/cpu/cpu_backend.h"
#include "backend/devices.h"
#include "backend/mirrored_backend.h"
#include "backend/reference/reference_backend.h"
#include "format/random_values.h"
#include "format/support.h"

namespace coppice {

struct KernelSet {
  const Kernels* kernels;  // Null for the GPU.
  std::string name;
  std::unique_ptr<Backend> (*make_gpu)() = nullptr;
};

inline void PrintTo(const KernelSet& set, std::ostream* out) { *out << set.name; }

using Values = std::vector<float>;

// A vector serves as a buffer, so that ASan guards its ends. A GPU gets a copy of it.
template <class Container>
auto device(Container& values) {
  MirroredBackend::note_array(values.data(), values.size() * sizeof(values[0]));
  return DevicePtr<std::remove_reference_t<decltype(values[0])>>{values.data()};
}

// A value may round to the other int8 than the reference's did.
inline double tolerance(Encoding encoding) { return encoding == Encoding::kF16 ? 2e-6 : 1e-3; }

class BackendKernels : public testing::TestWithParam<KernelSet> {
 protected:
  // `run` gives a backend's results, which must be near the reference's and the same on any number of threads.
  template <class Run>
  void expect_agreement(double most_error, const Run& run) {
    const Values out = run(tested_);
    EXPECT_LT(relative_error(out, run(reference_)), most_error);
    EXPECT_EQ(out, run(twin_));
  }

  static std::unique_ptr<Backend> make(int threads) {
    if (GetParam().kernels == nullptr) return std::make_unique<MirroredBackend>(GetParam().make_gpu());
    return std::make_unique<CpuBackend>(*GetParam().kernels, cpu_device(*GetParam().kernels, threads), threads > 1);
  }

  std::mt19937 random_{7};
  std::array<std::unique_ptr<Backend>, 2> backends_{make(3), make(1)};
  Backend& tested_ = *backends_[0];
  Backend& twin_ = *backends_[1];  // On a CPU it has one thread, and reads tiles in the other order.
  ReferenceBackend reference_;
};

class Gpu : public BackendKernels {};

}  // namespace coppice
