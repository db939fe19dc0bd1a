#include "backend/cuda/devices.h"
#include "base/error.h"

// Takes the place of backend/cuda/ in a build that has no nvcc.
namespace coppice::cuda {
namespace {

[[noreturn]] void refuse_cuda() { fail(ErrorKind::kUnsupported, "cannot use CUDA: this program was built without it"); }

}  // namespace

bool has_driver() { return false; }
int device_count() { refuse_cuda(); }
DeviceInfo describe(int /*index*/) { refuse_cuda(); }
DeviceInfo start(int /*index*/) { refuse_cuda(); }

}  // namespace coppice::cuda
