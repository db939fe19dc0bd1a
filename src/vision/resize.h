#pragma once

#include "model/tower_spec.h"
#include "vision/pixels.h"

namespace coppice {

// With the arithmetic of Pillow, through which towers saw their training data: across and then down, with a filter
// that widens as the picture shrinks, and rounding to bytes after each.
Pixels resize_picture(Pixels pixels, PictureSize size, Resampling resampling);

}  // namespace coppice
