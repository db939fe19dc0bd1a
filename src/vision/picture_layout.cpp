#include "vision/picture_layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/types.h"

namespace coppice {
namespace {

int rounded_down(double value) { return static_cast<int>(std::floor(value)); }

// These two give a size in tokens, each of which covers `side` pixels each way.
PictureSize filling_size(PictureSize size, int side, int most) {
  const double factor = std::sqrt(1.0 * most * side * side / static_cast<double>(size.pixels()));
  const PictureSize tokens{rounded_down(factor * size.width / side), rounded_down(factor * size.height / side)};
  if (tokens.height == 0) return {std::clamp(size.width / size.height, 1, most), 1};
  if (tokens.width == 0) return {1, std::clamp(size.height / size.width, 1, most)};
  return tokens;
}

PictureSize rounded_size(PictureSize size, int side, int fewest, int most) {
  const auto each_side = [&](const auto& tokens_for) {
    return PictureSize{static_cast<int>(tokens_for(1.0 * size.width)), static_cast<int>(tokens_for(1.0 * size.height))};
  };
  const PictureSize nearest = each_side([&](double pixels) { return std::nearbyint(pixels / side); });
  const int tokens = nearest.width * nearest.height;
  const auto area = static_cast<double>(size.pixels());
  if (tokens > most) {
    const double shrinking = std::sqrt(area / (1.0 * most * side * side));
    return each_side([&](double pixels) { return std::clamp(std::floor(pixels / shrinking / side), 1.0, 1.0 * most); });
  }
  if (tokens >= fewest) return nearest;
  const double growth = std::sqrt(1.0 * fewest * side * side / area);
  return each_side([&](double pixels) { return std::min(std::ceil(pixels * growth / side), 1.0 * most); });
}

// Gives the longer side this length, and the other what keeps their ratio, raised to a multiple of `unit`.
PictureSize with_longer_side(PictureSize size, int length, int unit) {
  const double ratio = 1.0 * size.width / size.height;
  const auto raised = [&](double side) { return std::max(round_up(rounded_down(side), unit), 1); };
  return size.width >= size.height ? PictureSize{length, raised(length / ratio)}
                                   : PictureSize{raised(length * ratio), length};
}

PictureLayout tiled_layout(PictureSize upright, const TowerSpec& tower, int longest_side) {
  const int tile = tower.tile;
  const int tokens = tile / tower.patch / tower.merge;
  const PictureSize scaled = with_longer_side(upright, longest_side, 2);
  PictureSize whole = with_longer_side(scaled, round_up(std::max(scaled.width, scaled.height), tile), tile);
  whole = {std::max(whole.width, tile), std::max(whole.height, tile)};
  PictureLayout layout{{scaled, whole}, {tile, tile}, {tokens, tokens}, {""}};
  const bool is_split = whole != layout.tile;
  for (int row = 1; is_split && row <= whole.height / tile; ++row) {
    for (int column = 1; column <= whole.width / tile; ++column) {
      layout.marks.back() += fmt::format("{}<row_{}_col_{}>", tower.marks.before, row, column);
      layout.marks.emplace_back();
    }
    layout.marks.back() += "\n";
  }
  layout.marks.back() += fmt::format("{}{}<global-img>", is_split ? "\n" : "", tower.marks.before);
  layout.marks.push_back(tower.marks.after);
  return layout;
}

}  // namespace

PictureLayout lay_out_picture(PictureSize upright, const TowerSpec& tower, int most_tokens) {
  const int most = most_tokens > 0 ? most_tokens : tower.most_tokens;
  if (tower.sizing == Sizing::kTiles) {
    for (int longest = tower.longest_side;; longest = std::max(longest - tower.tile, tower.tile)) {
      PictureLayout layout = tiled_layout(upright, tower, longest);
      if (layout.tiles() == 1 || layout.tiles() * layout.rows_of_tile() <= most) return layout;
    }
  }
  const int side = tower.patch * tower.merge;
  PictureSize tokens = tower.sizing == Sizing::kFill
                           ? filling_size(upright, side, most)
                           : rounded_size(upright, side, std::min(tower.fewest_tokens, most), most);
  if (tower.positions != PatchPositions::kGrid) {
    const int longest = std::max(tower.position_count / tower.merge, 1);
    tokens = {std::min(tokens.width, longest), std::min(tokens.height, longest)};
  }
  const PictureSize size{tokens.width * side, tokens.height * side};
  return {{size}, size, tokens, {tower.marks.before, tower.marks.after}};
}

}  // namespace coppice
