#include "store/import/lalamo_matrix.h"

#include <cstring>

#include "base/error.h"
#include "format/rotation.h"
#include "format/tiles.h"

namespace coppice {
namespace {

constexpr uint64_t kPlaneRowMultiple = 4;

SourceRange part_of(const SourceRange& whole, RowRun run, uint64_t item_bytes) {
  return {whole.input, whole.begin + run.first * item_bytes, whole.begin + (run.first + run.count) * item_bytes};
}

// The low half of a byte comes first.
uint8_t code_at(std::span<const std::byte> codes, uint64_t index, int bits) {
  if (bits == 8) return static_cast<uint8_t>(codes[index]);
  return static_cast<uint8_t>(codes[index / 2]) >> (index % 2 * 4) & 15;
}

// Applies H, and then the signs, to each line of values.
void unrotate_lines(std::span<float> values, std::span<const float> signs) {
  std::vector<float> line(round_up(signs.size(), size_t{kBlockCols}));
  for (size_t start = 0; start < values.size(); start += signs.size()) {
    std::copy_n(&values[start], signs.size(), line.begin());
    unrotate(line, 0);
    for (size_t i = 0; i < signs.size(); ++i) values[start + i] = line[i] * signs[i];
  }
}

std::vector<float> transposed_values(const std::vector<float>& values, size_t rows) {
  const size_t cols = values.size() / rows;
  std::vector<float> turned(values.size());
  for (size_t row = 0; row < rows; ++row) {
    for (size_t col = 0; col < cols; ++col) turned[col * rows + row] = values[row * cols + col];
  }
  return turned;
}

}  // namespace

SourceRange LalamoFloats::range(RowRun values) const { return part_of(bytes, values, float_type_bytes(type)); }

std::vector<float> LalamoFloats::read(RowRun values, RangeBytes source) const {
  std::vector<float> widened(values.count);
  widen_floats(type, source(range(values)), widened);
  return widened;
}

std::vector<float> read_lalamo_signs(std::span<const std::byte> bytes) {
  std::vector<float> signs(bytes.size() / sizeof(int32_t));
  for (size_t i = 0; i < signs.size(); ++i) {
    int32_t sign = 0;
    std::memcpy(&sign, &bytes[i * sizeof sign], sizeof sign);
    if (sign != 1 && sign != -1) fail(ErrorKind::kCorrupt, "a sign is {}", sign);
    signs[i] = static_cast<float>(sign);
  }
  return signs;
}

uint64_t LalamoMatrix::plane_cols() const { return by_group ? round_up(rows, kPlaneRowMultiple) : groups(); }

uint64_t LalamoMatrix::zero_point_row_bytes() const { return ceil_div(plane_cols() * bits, uint64_t{8}); }

SourceRange LalamoMatrix::output_sign_range(RowRun run) const {
  return part_of(output_signs.value(), run, sizeof(int32_t));
}

RowRun LalamoMatrix::mixed_rows(RowRun run) const {
  if (!output_signs) return run;
  const uint64_t first = run.first / kGroupCols * kGroupCols;
  return {first, round_up(run.first + run.count, uint64_t{kGroupCols}) - first};
}

std::vector<SourceRange> LalamoMatrix::code_ranges(RowRun run) const {
  const RowRun lines = by_group ? RowRun{0, groups()} : run;
  std::vector<SourceRange> ranges = {part_of(codes, run, cols * bits / 8),
                                     floats.range({lines.first * plane_cols(), lines.count * plane_cols()})};
  if (zero_points) ranges.push_back(part_of(*zero_points, lines, zero_point_row_bytes()));
  return ranges;
}

CodedValues LalamoMatrix::read_codes(RowRun run, RangeBytes source) const {
  const std::vector<SourceRange> ranges = code_ranges(run);
  CodedValues values(run.count * cols, group);
  const auto packed = source(ranges[0]);
  for (size_t i = 0; i < values.codes.size(); ++i) values.codes[i] = code_at(packed, i, bits);

  const auto scales = source(ranges[1]);
  const auto zeros = zero_points ? source(ranges[2]) : std::span<const std::byte>();
  const size_t scale_bytes = float_type_bytes(floats.type);
  for (size_t index = 0; index < values.scales.size(); ++index) {
    const uint64_t row = index / groups();
    const uint64_t line = by_group ? index % groups() : row;
    const uint64_t place = by_group ? run.first + row : index % groups();
    float& scale = values.scales[index];
    widen_floats(floats.type, scales.subspan((line * plane_cols() + place) * scale_bytes), {&scale, 1});
    const int zero = zero_points ? code_at(zeros.subspan(line * zero_point_row_bytes()), place, bits) : 1 << (bits - 1);
    values.biases[index] = -scale * static_cast<float>(zero);
  }
  return values;
}

std::vector<SourceRange> LalamoMatrix::weight_ranges(RowRun run) const {
  run = mixed_rows(run);
  std::vector<SourceRange> ranges =
      bits > 0 ? code_ranges(run) : std::vector{floats.range({run.first * cols, run.count * cols})};
  if (input_signs) ranges.push_back(*input_signs);
  if (output_signs) ranges.push_back(output_sign_range(run));
  return ranges;
}

std::vector<float> LalamoMatrix::read_weights(RowRun run, RangeBytes source) const {
  const RowRun mixed = mixed_rows(run);
  std::vector<float> values =
      bits > 0 ? read_codes(mixed, source).floats() : floats.read({mixed.first * cols, mixed.count * cols}, source);
  if (input_signs) unrotate_lines(values, read_lalamo_signs(source(*input_signs)));
  if (!output_signs) return values;
  values = transposed_values(values, mixed.count);
  unrotate_lines(values, read_lalamo_signs(source(output_sign_range(mixed))));
  values = transposed_values(values, cols);
  const auto wanted = std::span(values).subspan((run.first - mixed.first) * cols, run.count * cols);
  return {wanted.begin(), wanted.end()};
}

}  // namespace coppice
