#include "model/tower_spec.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace coppice {

void check_spec(const TowerSpec& tower, const ModelSpec& stack, std::string_view origin) {
  constexpr int kMaxPatch = 64;
  constexpr int kMaxMerge = 8;
  constexpr int kMaxSide = 4096;
  constexpr int kMaxFrames = 4;
  const auto require = [&](bool holds, const char* what) {
    if (!holds) fail(ErrorKind::kCorrupt, "{}: the vision tower's {} is impossible or past a limit", origin, what);
  };
  const auto within = [](int64_t value, int64_t low, int64_t high) { return value >= low && value <= high; };
  check_spec(stack, origin);
  require(stack.is_encoder && stack.token_types == 0, "stack of layers");
  require(within(tower.patch, 1, kMaxPatch) && within(tower.merge, 1, kMaxMerge), "patch size");
  require(within(tower.frames, 1, kMaxFrames) && within(tower.patch_matrices, 1, kMaxFrames), "number of frames");
  require(within(tower.most_tokens, 1, kMaxPictureTokens) && within(tower.fewest_tokens, 1, tower.most_tokens),
          "number of tokens");
  require(tower.sizing != Sizing::kTiles ||
              (within(tower.tile, tower.patch, kMaxSide) && tower.tile / tower.patch % tower.merge == 0 &&
               within(tower.longest_side, 1, kMaxSide)),
          "tile size");
  require(within(tower.position_count, 1, tower.positions == PatchPositions::kGrid ? kMaxSide : kMaxWidth),
          "table of positions");
  require(within(tower.out_width, 1, kMaxWidth) && tower.merged_width(stack.width) <= kMaxWidth, "width");
  require(std::ranges::all_of(tower.mean, [](float mean) { return std::isfinite(mean); }) &&
              std::ranges::all_of(tower.deviation, [](float deviation) { return deviation > 1e-6F; }),
          "mean or deviation of pixels");
  require(tower.axes.empty() || (stack.ropes.size() == 1 && tower.axes.size() == stack.ropes[0].size()), "RoPE");
  require(tower.text_sections.empty() || tower.text_sections.size() == 3, "list of RoPE sections");
  require(!tower.marks.placeholder.empty() && !tower.marks.filler.empty(), "placeholder");
}

}  // namespace coppice
