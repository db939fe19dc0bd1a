#pragma once

#include <vector>

#include "store/source.h"

namespace coppice {

struct ConversionInput {
  SourceFile* file;
  std::string origin;
};

struct SourceRange {
  size_t input;
  uint64_t begin;
  uint64_t end;
};

// The source bytes that become some neighbouring pieces of a packed entry. No two ranges overlap, and none is empty.
struct ConversionJob {
  size_t entry;
  size_t first_piece;
  size_t pieces;
  std::vector<SourceRange> ranges;
};

struct PlannedRead : SourceRange {
  static constexpr size_t kNoJob = SIZE_MAX;  // Bytes that are read only to hash them, or to join two requests.

  // What the read does for the check of a file that has a published SHA-256.
  enum class Check {
    kNone,
    kHash,   // Its bytes are the next of the file, and go into the hash.
    kAside,  // It is out of the file's order, so it is compared with
    kEcho,   // this second read of the same range, which is in order and hashed.
  };

  size_t job = kNoJob;
  size_t part = 0;        // Which of the job's ranges it is.
  bool ends_job = false;  // The job's other ranges come earlier.
  Check check = Check::kNone;

  bool is_hashed() const { return check == Check::kHash || check == Check::kEcho; }
};

// Jobs are taken in the order of their first ranges in the files. Their other ranges, which are MLX's scales and
// biases, may lie anywhere: they are read ahead, a few megabytes at a time, in few large requests. A file that is used
// at all and has a published SHA-256 is also read whole and in order.
std::vector<PlannedRead> order_reads(const std::vector<ConversionInput>& inputs,
                                     const std::vector<ConversionJob>& jobs);

}  // namespace coppice
