#pragma once

#include "format/packed_header.h"
#include "store/import/lalamo_file.h"

namespace coppice {

// An entry of a packed model, and how it is made from one of lalamo's files.
struct LalamoEntry {
  enum class Kind {
    kCodes,    // A matrix whose codes move unchanged. Any signs that it has are entries too.
    kWeights,  // A matrix that is decoded, and rounded again.
    kInputSigns,
    kOutputSigns,
    kVector,
  };

  Kind kind;
  EntryPlan plan;
  std::string origin;        // Names the file and the tensor.
  std::vector<RowRun> runs;  // The source's rows that it has, in order. A vector's values count as rows.
  LalamoMatrix matrix{};
  // A vector is these values, or else zeros, and then transformed. With `shift` it is the bias of a matrix after a norm
  // that has this bias, and gains their product.
  std::optional<LalamoFloats> values{};
  Transform transform = Transform::kNone;
  std::optional<LalamoFloats> shift{};

  uint64_t row_count() const;
  // Both take some of the entry's rows: all of them, or whole tiles of a matrix.
  std::vector<SourceRange> ranges(RowRun rows) const;
  void convert(RowRun rows, RangeBytes source, std::span<std::byte> out) const;
};

// The width of most of a plan's weights in the file, if they are codes: q4 or q8.
std::optional<Encoding> lalamo_width(const ImportPlan& plan, LalamoFile& file);

// With `keeps_codes` as little as possible is lost. Otherwise all matrices are quantised to `quant`.
std::vector<LalamoEntry> lalamo_entries(const ImportPlan& plan, LalamoFile& file, Encoding quant, bool keeps_codes);

}  // namespace coppice
