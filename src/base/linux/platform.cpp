#include "base/platform.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <link.h>
#include <malloc.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/posix/parts.h"
#include "base/types.h"

namespace coppice::posix {

const char* const kUrlOpener = "xdg-open";

int bypass_cache(int descriptor) {
  ::posix_fadvise(descriptor, 0, 0, POSIX_FADV_RANDOM);  // No read-ahead, which would stay in the cache.
  // By its descriptor, since the path may by now name another file.
  return ::open(fmt::format("/proc/self/fd/{}", descriptor).c_str(), O_RDONLY | O_DIRECT | O_CLOEXEC);
}

void drop_cached(int descriptor, uint64_t offset, uint64_t size) {
  const uint64_t page = ::sysconf(_SC_PAGESIZE);
  ::posix_fadvise(descriptor, static_cast<off_t>(offset / page * page),
                  static_cast<off_t>(round_up(offset % page + size, page)), POSIX_FADV_DONTNEED);
}

void reserve_space(int descriptor, uint64_t size) {
  ::fallocate(descriptor, FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(size));
}

bool flush_to_disk(int descriptor) { return ::fsync(descriptor) == 0; }

void prefer_huge_pages(void* start, size_t size) { ::madvise(start, size, MADV_HUGEPAGE); }

}  // namespace coppice::posix

namespace coppice::platform {

const char* const kBlasLibrary = "libopenblas.so.0";
const char* const kBlasAdvice = "on Debian, install libopenblas0-pthread";

// A libcurl that came with the program knows only where its builder kept them. These are the places of Debian and Arch,
// Fedora, older Red Hats, SUSE and Alpine.
std::string certificates_file() {
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
                           "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (::access(path, R_OK) == 0) return path;
  }
  return {};
}

void use_one_heap() {
  ::mallopt(M_ARENA_MAX, 1);
  // Left alone, these two grow to the size of the largest block that was ever freed.
  ::mallopt(M_MMAP_THRESHOLD, 2 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 4 << 20);
}

void return_free_memory() { ::malloc_trim(0); }

// Segments that cannot be written are read from the library's file again if they are needed.
void return_llvm_pages() {
  const auto visit = [](dl_phdr_info* library, size_t /*size*/, void* /*data*/) {
    if (std::string_view(library->dlpi_name).find("/libLLVM") == std::string_view::npos) return 0;
    const auto page = static_cast<uintptr_t>(::sysconf(_SC_PAGESIZE));
    for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      const uintptr_t start = library->dlpi_addr + segment.p_vaddr;
      const uintptr_t first = round_up(start, page);
      const uintptr_t end = (start + segment.p_filesz) / page * page;
      if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) != 0 || end <= first) continue;
      ::madvise(reinterpret_cast<void*>(first), end - first, MADV_DONTNEED);  // NOLINT(performance-no-int-to-ptr)
    }
    return 0;
  };
  ::dl_iterate_phdr(visit, nullptr);
}

void prefer_fast_cores() {}  // The scheduler moves busy threads to them unasked.

ArmFeatures arm_features() {
#ifdef __aarch64__
  return {(::getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0, (::getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0};
#else
  return {};
#endif
}

}  // namespace coppice::platform
