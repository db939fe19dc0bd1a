#pragma once

#include <optional>
#include <vector>

#include "base/function_ref.h"
#include "format/coded_values.h"
#include "format/safetensors.h"
#include "store/import/read_order.h"

namespace coppice {

// Gives the bytes of a range that was asked for beforehand.
using RangeBytes = FunctionRef<std::span<const std::byte>(const SourceRange&)>;

struct RowRun {
  uint64_t first;
  uint64_t count;
};

// Floats, one after another.
struct LalamoFloats {
  SourceRange bytes{};
  FloatType type = FloatType::kF32;

  SourceRange range(RowRun values) const;
  std::vector<float> read(RowRun values, RangeBytes source) const;
};

// Throws kCorrupt unless each of the 32-bit integers is 1 or -1.
std::vector<float> read_lalamo_signs(std::span<const std::byte> bytes);

// A matrix in one of lalamo's files. With Q its floats, or scale * (code - zero point), and H the Hadamard transform of
// each run of 32, it stands for diag(output signs) H Q H diag(input signs). A side without signs has no H either.
struct LalamoMatrix {
  uint64_t rows = 0;
  uint64_t cols = 0;
  int bits = 0;  // 4 or 8 for codes.
  int group = 0;
  LalamoFloats floats{};  // The scales, if it has codes.
  SourceRange codes{};
  std::optional<SourceRange> zero_points{};  // Without them, the zero point is the middle code.
  bool by_group = false;  // Scales and zero points are [groups][rows, padded to 4], rather than [rows][groups].
  std::optional<SourceRange> input_signs{};
  std::optional<SourceRange> output_signs{};

  uint64_t groups() const { return cols / group; }
  // Of scales or zero points.
  uint64_t plane_rows() const { return by_group ? groups() : rows; }
  uint64_t plane_cols() const;
  uint64_t zero_point_row_bytes() const;

  // The rows of Q.
  std::vector<SourceRange> code_ranges(RowRun run) const;
  CodedValues read_codes(RowRun run, RangeBytes source) const;

  // The rows that it stands for.
  std::vector<SourceRange> weight_ranges(RowRun run) const;
  std::vector<float> read_weights(RowRun run, RangeBytes source) const;

  SourceRange output_sign_range(RowRun run) const;
  // The run, widened to all the rows of Q that it depends on.
  RowRun mixed_rows(RowRun run) const;
};

}  // namespace coppice
