#pragma once

#include <cstddef>
#include <cstdint>

// What the code in this folder leaves to Linux's and to Apple's.
namespace coppice::posix {

extern const char* const kUrlOpener;  // The program that shows an address in the browser.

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

}  // namespace coppice::posix
