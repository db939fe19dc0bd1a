#pragma once

#include <algorithm>
#include <span>
#include <string_view>

namespace coppice {

struct GridPlace {
  int y;
  int x;
};

// Cells go square by square, where a square has `merge` of them each way. Squares, and the cells of each, go in
// reading order.
inline GridPlace grid_place(int index, int columns, int merge) {
  const int square = index / (merge * merge);
  const int cell = index % (merge * merge);
  const int squares = columns / merge;
  return {square / squares * merge + cell / merge, square % squares * merge + cell % merge};
}

// What a pair of RoPE turns with.
enum RopeAxis : int { kTextAxis, kYAxis, kXAxis };

// Rows of a sequence that are no tokens, but the cells of a grid over a picture or over one of its tiles.
struct PictureRows {
  int first = 0;  // In the sequence.
  int height = 0;
  int columns = 0;
  int merge = 1;  // As grid_place takes it.
  // A RopeAxis for each pair of the model's first RoPE. The rows then all have one position, and add their y or x to
  // it. If there is none, they have positions as tokens do.
  std::span<const int> axes{};
  bool both_ways = false;           // In layers with a window, each of them sees them all. No pass may end among them.
  std::string_view identity{};      // Differs if any of their values does.
  std::span<const float> values{};  // [rows][width], in place of embeddings. Only a pass over them needs these.

  int count() const { return height * columns; }
  int end() const { return first + count(); }
  int positions() const { return axes.empty() ? count() : std::max(height, columns); }
};

// The one of them that a text of this length would end in the middle of, or null.
inline const PictureRows* picture_cut_by(std::span<const PictureRows> pictures, int length) {
  const auto found = std::ranges::upper_bound(pictures, length, {}, &PictureRows::end);
  return found != pictures.end() && found->first < length ? &*found : nullptr;
}

}  // namespace coppice
