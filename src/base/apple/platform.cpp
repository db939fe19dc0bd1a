#include "base/platform.h"

#include <fcntl.h>
#include <malloc/malloc.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/apple/sysctl.h"
#include "base/posix/parts.h"

namespace coppice::posix {

const char* const kUrlOpener = "open";

int bypass_cache(int descriptor) {
  ::fcntl(descriptor, F_NOCACHE, 1);
  ::fcntl(descriptor, F_RDAHEAD, 0);
  return -1;
}

void drop_cached(int /*descriptor*/, uint64_t /*offset*/, uint64_t /*size*/) {}  // F_NOCACHE takes any alignment.

// The length counts from the end of the space that the file already has. Space that does not persist may be
// freed when an interrupted pull closes its file.
void reserve_space(int descriptor, uint64_t size) {
  struct stat status {};
  if (::fstat(descriptor, &status) != 0) return;
  const off_t missing = static_cast<off_t>(size) - status.st_blocks * 512;
  if (missing <= 0) return;
  fstore_t request{F_ALLOCATECONTIG | F_ALLOCATEALL | F_ALLOCATEPERSIST, F_PEOFPOSMODE, 0, missing, 0};
  if (::fcntl(descriptor, F_PREALLOCATE, &request) != -1) return;
  request.fst_flags = F_ALLOCATEALL | F_ALLOCATEPERSIST;
  ::fcntl(descriptor, F_PREALLOCATE, &request);
}

// fsync leaves the data in the drive's own cache, but it is all that some network and foreign file systems have.
bool flush_to_disk(int descriptor) {
  if (::fcntl(descriptor, F_FULLFSYNC) != -1) return true;
  return (errno == ENOTSUP || errno == ENOTTY || errno == EINVAL) && ::fsync(descriptor) == 0;
}

void prefer_huge_pages(void* /*start*/, size_t /*size*/) {}  // Apple's processors have none to ask for.

}  // namespace coppice::posix

namespace coppice::platform {

const char* const kBlasLibrary = "/System/Library/Frameworks/Accelerate.framework/Accelerate";
const char* const kBlasAdvice = "it is part of the system";

std::string certificates_file() { return {}; }

void use_one_heap() {}  // Its heaps belong to processors, not to threads.

void return_free_memory() { ::malloc_zone_pressure_relief(nullptr, 0); }
void return_llvm_pages() {}

// A thread cannot be bound to a core; its quality of service decides where it runs.
void prefer_fast_cores() { ::pthread_set_qos_class_self_np(QOS_CLASS_USER_INITIATED, 0); }

// In the results published with cpufp, SMMLA does no more a second than SDOT on an M2 or an M4.
ArmFeatures arm_features() {
  return {read_sysctl<int>("hw.optional.arm.FEAT_DotProd") != 0, read_sysctl<int>("hw.optional.arm.FEAT_I8MM") != 0,
          false};
}

}  // namespace coppice::platform
