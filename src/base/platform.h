#pragma once

#include <cstddef>
#include <cstdint>

// What each system does its own way. The folders linux/ and macos/ implement this and system.h, and a build takes one.
namespace coppice::platform {

extern const char* const kUrlOpener;    // The program that shows an address in the browser.
extern const char* const kBlasLibrary;  // For dlopen.

// Keeps a file's reads out of the page cache as far as the system can. Returns a second descriptor, which the caller
// owns, if aligned reads must go through one to get past the cache, or else -1.
int bypass_cache(int descriptor);
// Forgets what a read through the first descriptor has left in the cache all the same.
void drop_cached(int descriptor, uint64_t offset, uint64_t size);
// Sets aside disk space for a file of this size without changing its size. The file system may decline.
void reserve_space(int descriptor, uint64_t size);
// Returns once what was written would survive a power cut. On failure, false with errno set.
bool flush_to_disk(int descriptor);

void prefer_huge_pages(void* start, size_t size);
// Has all threads share one heap, so that what one frees is of use to the next. Call it before any is started.
void use_one_heap();
// Gives the heap's unused pages back to the system.
void return_free_memory();
// For the calling thread.
void prefer_fast_cores();

// Whether the other end of a connected TCP socket is on this machine and belongs to this process's user. False if the
// system cannot tell.
bool is_own_users_connection(int socket);

// Other processors have none of them.
struct ArmFeatures {
  bool dot_product = false;
  bool int8_matrix = false;
  bool matrix_is_faster = true;  // Than dot products, for the same work.
};
ArmFeatures arm_features();

}  // namespace coppice::platform
