#pragma once

#include <string>
#include <vector>

#include "format/picture_header.h"
#include "model/tower_spec.h"

namespace coppice {

// How a picture becomes tiles of one size, each of which the tower reads alone. Most towers take it as one tile.
struct PictureLayout {
  std::vector<PictureSize> sizes;  // It is resized to each in turn. If the last holds several tiles, they are followed
  PictureSize tile;                // by one more, of the whole picture.
  PictureSize tokens;              // Of a tile.
  std::vector<std::string> marks;  // What the prompt has before each tile's rows, and after the last.

  int tiles() const { return static_cast<int>(marks.size()) - 1; }
  int rows_of_tile() const { return tokens.width * tokens.height; }
};

// As the model's processor does it. `most_tokens`, if set, replaces the tower's own limit.
PictureLayout lay_out_picture(PictureSize upright, const TowerSpec& tower, int most_tokens = 0);

}  // namespace coppice
