#include "backend/cpu/instruction_sets.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <string>
#include <utility>

#include "base/environment.h"
#include "base/error.h"
#include "base/platform.h"

namespace coppice {

extern const Kernels kAvx512VnniKernels;
extern const Kernels kAvx512Kernels;
extern const Kernels kAvxVnniKernels;
extern const Kernels kAvx2Kernels;
extern const Kernels kNeonI8mmKernels;
extern const Kernels kNeonDotKernels;
extern const Kernels kNeonKernels;
extern const Kernels kPortableKernels;

std::vector<InstructionSet> instruction_sets() {
  std::vector<InstructionSet> sets;
#ifdef __x86_64__
  // The compilers' own tests also ask the system whether it saves the wide registers, but lack these two features.
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  const bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
  const bool avx_vnni = __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0 && (eax & (1U << 4)) != 0;
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && f16c;
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq");
  sets = {{&kAvx512VnniKernels, avx512 && __builtin_cpu_supports("avx512vnni")},
          {&kAvx512Kernels, avx512},
          {&kAvxVnniKernels, avx2 && avx_vnni},
          {&kAvx2Kernels, avx2}};
#elif defined(__aarch64__)
  const platform::ArmFeatures arm = platform::arm_features();
  sets = {{&kNeonI8mmKernels, arm.dot_product && arm.int8_matrix},
          {&kNeonDotKernels, arm.dot_product},
          {&kNeonKernels, true}};
  if (!arm.matrix_is_faster) std::swap(sets[0], sets[1]);
#endif
  sets.push_back({&kPortableKernels, true});
  return sets;
}

bool prefers_one_stream() {
#ifdef __x86_64__
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

const Kernels& chosen_kernels() {
  const std::string wanted = environment_variable("COPPICE_ISA");
  std::string supported;
  for (const InstructionSet& set : instruction_sets()) {
    if (!set.supported) continue;
    if (wanted.empty() || wanted == set.kernels->name) return *set.kernels;
    supported += fmt::format("{}{}", supported.empty() ? "" : ", ", set.kernels->name);
  }
  fail(ErrorKind::kUnsupported, "COPPICE_ISA is \"{}\", but this CPU runs only: {}", wanted, supported);
}

}  // namespace coppice
