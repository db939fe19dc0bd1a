#pragma once

#include <array>
#include <string>

#include "model/model_spec.h"

namespace coppice {

constexpr int kMaxPictureTokens = 1 << 14;

// How a picture is resized. A token covers a square of `patch` times `merge` pixels.
enum class Sizing : uint8_t {
  kFill,   // To as many tokens as there may be, in the same proportions.
  kRound,  // To whole tokens, and further only if they would be too few or too many.
  kTiles,  // To a longest side, and then to whole tiles, which are followed by one of the whole picture.
};

enum class Resampling : uint8_t { kBilinear, kBicubic, kLanczos };

// How a table of embeddings gives a patch its position.
enum class PatchPositions : uint8_t {
  kGrid,        // It is a square grid, which is stretched over the picture.
  kAxes,        // A row for each x, and then one for each y. A patch gets the sum of its two.
  kPairedAxes,  // The same, with the rows for x and y in turn.
};

// What stands around a picture's rows in a prompt.
struct PictureMarks {
  std::string placeholder;  // What a chat template writes for a picture. It is replaced by:
  std::string before;
  std::string filler;  // This token for each row,
  std::string after;

  bool operator==(const PictureMarks&) const = default;
};

// A vision tower, which turns a picture into rows for a model's prompt: all of it but its stack of layers.
struct TowerSpec {
  Sizing sizing = Sizing::kFill;
  Resampling resampling = Resampling::kBicubic;
  int patch = 0;  // Pixels each way.
  int merge = 0;  // Patches each way that become one token.
  int fewest_tokens = 1;
  int most_tokens = 0;
  int tile = 0;  // With tiles: their side, and the picture's longest, in pixels.
  int longest_side = 0;
  std::array<float, 3> mean{};  // A pixel's channel, from 0 to 1, becomes (value - mean) / deviation.
  std::array<float, 3> deviation{};

  // A patch's values go channel by channel, or else pixel by pixel. A tower for videos takes them for several frames,
  // or has a matrix for each frame.
  bool channels_first = false;
  int frames = 1;
  int patch_matrices = 1;
  bool patch_bias = false;
  bool patch_norms = false;  // LayerNorms before and after the matrix, and after the positions.
  PatchPositions positions = PatchPositions::kGrid;
  int position_count = 0;   // Along one axis.
  std::vector<int> axes{};  // As PictureRows has them, for the tower's own RoPE.

  // A square's patches are averaged and RMS-normalised, or else go through a LayerNorm and are set side by side.
  bool pools = false;
  bool standardizes = false;     // An average has a vector taken from it, and is multiplied by another.
  bool has_hidden_rows = false;  // Two matrices with biases and a GELU between end the tower, rather than one.
  int out_width = 0;

  // In the model:
  PictureMarks marks{};
  bool both_ways = false;            // As in PictureRows.
  std::vector<int> text_sections{};  // If set, its RoPE's pairs take turns among the axes, which get so many each.

  int patch_values() const { return 3 * frames * patch * patch; }
  int position_rows() const { return position_count * (positions == PatchPositions::kGrid ? position_count : 2); }
  int merged_width(int width) const { return pools ? width : width * merge * merge; }
  bool operator==(const TowerSpec&) const = default;
};

// Throws kCorrupt, naming `origin`, for impossible sizes.
void check_spec(const TowerSpec& tower, const ModelSpec& stack, std::string_view origin);

Json spec_to_json(const TowerSpec& spec);
TowerSpec tower_spec_from_json(const Json& json, const ModelSpec& stack, std::string_view origin);

}  // namespace coppice
