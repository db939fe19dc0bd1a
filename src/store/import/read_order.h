#pragma once

#include <vector>

#include "store/source.h"

namespace coppice {

struct ConversionInput {
  SourceFile* file;
  std::string origin;
  bool has_unwanted_bytes = false;  // Such as a vision encoder, which is not worth downloading to check a hash.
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

  size_t job = kNoJob;
  size_t part = 0;        // Which of the job's ranges it is.
  bool ends_job = false;  // The job's other ranges come earlier.
};

struct ReadOrder {
  std::vector<PlannedRead> reads;
  std::vector<bool> hashed;  // For each input: it is read whole and in order, and has a published SHA-256.
};

// While each job is one range, that order is the files' own. Otherwise the jobs, which come in the output's order, are
// taken a few dozen megabytes at a time and their ranges sorted: neighbours then make few large requests, and only
// that many bytes wait for the rest of their job.
ReadOrder order_reads(const std::vector<ConversionInput>& inputs, const std::vector<ConversionJob>& jobs);

}  // namespace coppice
