#include "calibration/requantizer.h"

#include <algorithm>

#include "calibration/feedback_quantizer.h"
#include "calibration/linear_algebra.h"

namespace coppice {
namespace {

constexpr int kLeastRowsPerTask = 128;
constexpr int kTasksPerReport = 4;  // For each thread.

int rows_per_piece(const PackedEntry& entry) {
  return entry.matrix ? static_cast<int>(entry.piece_bytes / entry.matrix->tile_bytes()) * kTileRows
                      : kLeastRowsPerTask;
}

}  // namespace

std::vector<float> read_matrix_rows(const PackedFile& file, const PackedEntry& entry, int first, int count) {
  const MatrixLayout layout = entry.matrix.value_or(MatrixLayout{});
  std::vector<std::byte> tiles(ceil_div(count, kTileRows) * layout.tile_bytes());
  file.file().read_at(entry.offset + first / kTileRows * layout.tile_bytes(), tiles);
  std::vector<float> values(static_cast<size_t>(count) * layout.cols);
  for (int row = 0; row < count; ++row) {
    unpack_row(layout, tiles.data(), row,
               std::span(values).subspan(static_cast<size_t>(row) * layout.cols, layout.cols));
  }
  return values;
}

void Requantizer::write(std::span<const size_t> entries, const ErrorCost* cost) {
  std::vector<Pieces> tasks;
  for (const size_t index : entries) {
    const PackedEntry& entry = writer_.header().entries[index];
    const size_t step = ceil_div(kLeastRowsPerTask, rows_per_piece(entry));
    for (size_t first = 0; first < entry.pieces(); first += step) {
      tasks.push_back({index, first, std::min(first + step, entry.pieces())});
    }
  }
  set_linear_algebra_threads(1);
  for (std::span<const Pieces> left = tasks; !left.empty();) {
    const auto now = left.first(std::min<size_t>(left.size(), pool_.threads() * kTasksPerReport));
    pool_.for_each(static_cast<int>(now.size()), [&](int task, int /*thread*/) { write_pieces(now[task], cost); });
    for (const Pieces& done : now) on_written_(bytes_of(done));
    left = left.subspan(now.size());
  }
  set_linear_algebra_threads(pool_.threads());
}

uint64_t Requantizer::bytes_of(const Pieces& pieces) const {
  const PackedEntry& entry = writer_.header().entries[pieces.entry];
  return std::min(pieces.end * entry.piece_bytes, entry.size) - pieces.first * entry.piece_bytes;
}

void Requantizer::write_pieces(const Pieces& pieces, const ErrorCost* cost) {
  const PackedEntry& entry = writer_.header().entries[pieces.entry];
  const PackedEntry& source = wide_.entry(entry.name);
  std::vector<std::byte> bytes(bytes_of(pieces));
  if (!entry.matrix || entry.matrix == source.matrix) {
    wide_.file().read_at(source.offset + pieces.first * entry.piece_bytes, bytes);
  } else {
    const MatrixLayout layout = *entry.matrix;
    const int first = static_cast<int>(pieces.first) * rows_per_piece(entry);
    const int end = std::min(static_cast<int>(pieces.end) * rows_per_piece(entry), layout.rows);
    const std::vector<float> values = read_matrix_rows(wide_, source, first, end - first);
    if (cost != nullptr) {
      pack_rows_with_feedback(layout, *cost, values, bytes);
    } else {
      pack_rows(layout, values, bytes);
    }
  }
  for (size_t piece = pieces.first; piece < pieces.end; ++piece) {
    writer_.write_piece(pieces.entry, piece,
                        std::span(bytes).subspan((piece - pieces.first) * entry.piece_bytes, entry.piece_size(piece)));
  }
}

}  // namespace coppice
