#pragma once

#include "backend/cpu/cpu_backend.h"
#include "backend/reference/reference_backend.h"
#include "format/random_values.h"
#include "format/support.h"

namespace coppice {

struct KernelSet {
  const Kernels* kernels;
  std::string name;
};

inline void PrintTo(const KernelSet& set, std::ostream* out) { *out << set.name; }

using Values = std::vector<float>;

// All backends here work in host memory, so a vector serves as a buffer, and ASan guards its ends.
template <class Container>
auto device(Container& values) {
  return DevicePtr<std::remove_reference_t<decltype(values[0])>>{values.data()};
}

constexpr std::array kEncodings = {Encoding::kQ4, Encoding::kQ8, Encoding::kF16, Encoding::kQ4G32, Encoding::kQ4G64};

// A value may round to the other int8 than the reference's did.
inline double tolerance(Encoding encoding) { return encoding == Encoding::kF16 ? 2e-6 : 1e-3; }

class CpuKernels : public testing::TestWithParam<KernelSet> {
 protected:
  // `run` gives a backend's results, which must be near the reference's and the same on any number of threads.
  template <class Run>
  void expect_agreement(double most_error, const Run& run) {
    const Values out = run(cpu_);
    EXPECT_LT(relative_error(out, run(reference_)), most_error);
    EXPECT_EQ(out, run(one_thread_));
  }

  std::mt19937 random_{7};
  CpuBackend cpu_{*GetParam().kernels, 3};
  CpuBackend one_thread_{*GetParam().kernels, 1};
  ReferenceBackend reference_;
};

}  // namespace coppice
