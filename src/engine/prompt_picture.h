#pragma once

#include <memory>

#include "vision/picture_layout.h"

namespace coppice {

class Tower;

// A picture in a prompt. It is decoded and goes through the tower only if the state of its rows is not cached.
struct PromptPicture {
  std::shared_ptr<const Tower> tower;
  std::shared_ptr<const std::string> file;  // A PNG, JPEG or WebP.
  PictureLayout layout;
  std::vector<int> firsts;  // Where in the prompt each tile's rows start.

  int end() const { return firsts.back() + layout.rows_of_tile(); }
};

}  // namespace coppice
