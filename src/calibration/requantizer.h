#pragma once

#include <functional>
#include <span>

#include "base/thread_pool.h"
#include "calibration/input_statistics.h"
#include "format/packed_file.h"
#include "format/packed_writer.h"

namespace coppice {

// Decodes `count` rows of a matrix in a file, starting at a tile's first.
std::vector<float> read_matrix_rows(const PackedFile& file, const PackedEntry& entry, int first, int count);

// Writes entries of one packed file from those of the same name in a wider one, a few tiles at a time on each thread.
class Requantizer {
 public:
  // `on_written` gets a count of bytes every so often, on the caller's thread. It may throw to cancel.
  Requantizer(const PackedFile& wide, PackedWriter& writer, int threads, std::function<void(uint64_t)> on_written)
      : wide_(wide), writer_(writer), pool_(threads), on_written_(std::move(on_written)) {}

  // An entry that is stored alike in both is copied. The others are rounded with feedback, or plainly if `cost` is
  // null.
  void write(std::span<const size_t> entries, const ErrorCost* cost);

 private:
  struct Pieces {
    size_t entry;
    size_t first;
    size_t end;
  };
  uint64_t bytes_of(const Pieces& pieces) const;
  void write_pieces(const Pieces& pieces, const ErrorCost* cost);

  const PackedFile& wide_;
  PackedWriter& writer_;
  ThreadPool pool_;
  std::function<void(uint64_t)> on_written_;
};

}  // namespace coppice
