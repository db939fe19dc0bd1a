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

  bool operator==(const SourceRange&) const = default;
};

// The source bytes that become some neighbouring pieces of a packed entry. Ranges may overlap, but none is empty.
struct ConversionJob {
  size_t entry;
  size_t first_piece;
  size_t pieces;
  std::vector<SourceRange> ranges;
  bool borrows = false;  // It only looks at its bytes, so it needs no copy of those that it shares.
};

// Ranges that overlap, joined so that they are read as one.
struct SourceExtent : SourceRange {
  std::vector<size_t> leads{};  // The jobs whose first range lies in it. They are converted when it arrives.
  std::vector<size_t> sides{};  // The other jobs that need it.

  SourceRange range() const { return {input, begin, end}; }
};

struct PlannedRead : SourceRange {
  static constexpr size_t kNoExtent = SIZE_MAX;  // Bytes that are read only to hash them, or to join two requests.

  size_t extent = kNoExtent;
  // It is for the extent's sides, and out of the file's order. If the file has a published SHA-256, it is compared with
  // another read of the extent, which is hashed.
  bool is_aside = false;
  bool is_hashed = false;  // Its bytes are the next of the file, and go into the hash.
};

struct ReadOrder {
  std::vector<SourceExtent> extents;  // In the files' order.
  std::vector<PlannedRead> reads;

  size_t extent_of(const SourceRange& range) const;
  // Those that a job needs besides the one that it leads, each once.
  std::vector<size_t> side_extents(const ConversionJob& job) const;
};

// Jobs are taken in the order of their first ranges in the files. Their other ranges, such as scales and biases, may
// lie anywhere: they are read ahead, a few megabytes at a time, in few large requests. A file that is used at all and
// has a published SHA-256 is also read whole and in order.
ReadOrder order_reads(const std::vector<ConversionInput>& inputs, const std::vector<ConversionJob>& jobs);

}  // namespace coppice
