#include "backend/cpu/instruction_sets.h"

#include <iostream>

#include "backend/kernel_fixture.h"
#include "base/environment.h"
#include "base/variables.h"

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

// scripts/test-arm says which set each emulated processor should get.
TEST(InstructionSet, TheFirstThatIsSupportedIsChosen) {
  const auto sets = instruction_sets();
  const char* first = std::ranges::find_if(sets, &InstructionSet::supported)->kernels->name;
  set_variable("COPPICE_ISA", "");
  EXPECT_EQ(chosen_kernels().name, environment_variable("COPPICE_EXPECTED_ISA", first));
}

// Row counts on both sides of each switch between kernels. The NEON sets agree in every encoding, and all sets that
// fuse a product with a sum agree in q4.
TEST(InstructionSet, ProductsHaveTheSameBitsInKindredSets) {
  const auto is_neon = [](const Kernels& kernels) { return std::string_view(kernels.name).starts_with("neon"); };
  const Kernels& best = chosen_kernels();
  std::mt19937 random(7);
  for (const Encoding encoding : kEncodings) {
    const MatrixLayout layout = default_layout(20, 150, encoding);
    const auto tiles = packed_matrix(layout, normal_values(random, 20 * 150));
    const Matrix matrix{layout, device(tiles), {}};
    Values values = normal_values(random, 32 * 150);
    const auto product = [&](const Kernels& kernels, int rows) {
      Values out(rows * 20, NAN);
      CpuBackend(kernels, cpu_device(kernels, 1))
          .project({device(values), rows, {}, 0}, std::array{Projection{&matrix, device(out)}});
      return out;
    };
    for (const auto& [kernels, supported] : instruction_sets()) {
      const bool fuses = kernels->name != std::string_view("portable");
      if (!supported || !(is_neon(*kernels) || (fuses && encoding == Encoding::kQ4))) continue;
      for (const int rows : {1, 3, 4, 5, 8, 9, 31, 32}) {
        ASSERT_EQ(product(*kernels, rows), product(best, rows))
            << kernels->name << ", " << to_string(encoding) << " with " << rows << " rows";
      }
    }
  }
}

TEST(InstructionSet, CanBeOverridden) {
  set_variable("COPPICE_ISA", "portable");
  EXPECT_EQ(make_backend("cpu", 2)->description(), "cpu (portable, 2 threads)");
  set_variable("COPPICE_ISA", "mmx");
  EXPECT_TRUE(is_refused(ErrorKind::kUnsupported, "\"mmx\"", [] { make_backend("cpu"); }));
  set_variable("COPPICE_ISA", "");
}

}  // namespace
}  // namespace coppice
