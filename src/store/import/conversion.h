#pragma once

#include <vector>

#include "store/import/importer.h"
#include "store/import/read_order.h"

namespace coppice {

// The bytes of each of a job's ranges. A job that borrows has them in `borrowed` instead.
struct JobBytes : std::vector<std::vector<std::byte>> {
  using vector::vector;

  std::vector<std::span<const std::byte>> borrowed;
};

// Fills `out`, which has the size of the job's pieces, and may spoil `in`. Runs on many threads at once.
using JobConverter = std::function<void(const ConversionJob&, JobBytes& in, std::span<std::byte> out)>;

// Reads the ranges, converts each job when its last byte arrives, and writes its pieces to their places. A file that
// does not match its published SHA-256 is kCorrupt. Starts after the last job that the journal and the output
// agree on.
void convert_files(const std::vector<ConversionInput>& inputs, const std::vector<ConversionJob>& jobs,
                   const JobConverter& converter, PackedWriter& writer, const Journal& journal, Meter& meter);

}  // namespace coppice
