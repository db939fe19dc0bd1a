#include "backend/backend.h"

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/instruction_sets.h"
#include "backend/reference/reference_backend.h"
#include "base/error.h"
#include "base/system.h"

namespace coppice {

std::unique_ptr<Backend> make_backend(const std::string& device, int threads) {
  if (device == "reference") return std::make_unique<ReferenceBackend>();
  if (device == "auto" || device == "cpu") {
    return std::make_unique<CpuBackend>(chosen_kernels(), threads == 0 ? available_cpus() : threads);
  }
  fail(ErrorKind::kUnsupported, "the device \"{}\" is not available in this build (choose auto, cpu or reference)",
       device);
}

}  // namespace coppice
