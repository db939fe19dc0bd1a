#include "backend/cpu/instruction_sets.h"

#include <iostream>

#include "backend/kernel_fixture.h"

namespace coppice {

extern const Kernels kEmulatedAvx512VnniKernels;
extern const Kernels kEmulatedAvxVnniKernels;

namespace {

// Every instruction set that this CPU has, and emulations of the others.
std::vector<KernelSet> kernel_sets() {
  std::vector<KernelSet> sets;
  for (const auto& [kernels, supported] : instruction_sets()) {
    std::string name = kernels->name;
    std::ranges::replace(name, '-', '_');
    if (supported) {
      sets.push_back({kernels, name});
      continue;
    }
    const Kernels* emulation = nullptr;
#ifdef __x86_64__
    if (name == "avx512_vnni") emulation = &kEmulatedAvx512VnniKernels;
    if (name == "avx_vnni" && __builtin_cpu_supports("avx2")) emulation = &kEmulatedAvxVnniKernels;
#endif
    std::cout << "NOT RUN: this CPU lacks " << kernels->name
              << (emulation != nullptr ? "; its kernels are tested on emulated intrinsics\n" : "\n");
    if (emulation != nullptr) sets.push_back({emulation, name + "_emulated"});
  }
  return sets;
}

const std::vector<KernelSet> kKernelSets = kernel_sets();
INSTANTIATE_TEST_SUITE_P(InstructionSets, BackendKernels, testing::ValuesIn(kKernelSets),
                         [](const auto& set) { return set.param.name; });

TEST(InstructionSet, CanBeOverridden) {
  setenv("COPPICE_ISA", "portable", 1);
  EXPECT_EQ(make_backend("cpu", 2)->description(), "cpu (portable, 2 threads)");
  setenv("COPPICE_ISA", "mmx", 1);
  EXPECT_TRUE(is_refused(ErrorKind::kUnsupported, "\"mmx\"", [] { make_backend("cpu"); }));
  unsetenv("COPPICE_ISA");
}

}  // namespace
}  // namespace coppice
