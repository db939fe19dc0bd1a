#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "base/file.h"
#include "base/thread_pool.h"
#include "format/packed_header.h"

// Ways to read a packed file's entries. Each throws kCorrupt, naming the file, for a piece whose checksum is wrong.
namespace coppice {

// Fills `out` with an entry's bytes from `start`. A piece that is wanted only in part is still read whole.
void read_checked(const File& file, const PackedEntry& entry, uint64_t start, std::span<std::byte> out);

// Reads a whole entry on all the pool's threads. Each piece is checked as it arrives, while it is in the CPU's cache.
void read_checked(const File& file, const PackedEntry& entry, std::byte* out, ThreadPool& pool);

// For entries that are read again and again, such as streamed experts: each piece is checked only the first time.
class CheckOnceReader {
 public:
  CheckOnceReader(std::shared_ptr<const File> file, std::vector<const PackedEntry*> entries);

  // `offset` is in the file, and the range must not cut a piece. Any number of threads may call it.
  void read(uint64_t offset, std::span<std::byte> out);

 private:
  struct Piece {
    uint64_t offset;
    uint64_t size;
    uint64_t checksum;
  };

  std::shared_ptr<const File> file_;
  std::vector<Piece> pieces_;  // In file order.
  std::vector<std::atomic<bool>> checked_;
};

}  // namespace coppice
