#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "rotation.glsl"
#include "tiles.glsl"

// A thread for each 16 columns of each row.
layout(local_size_x = kThreads) in;
layout(push_constant) uniform Arguments { EmbedArgs args; };

vec4 level_values(uint word) { return vec4(uvec4(word) >> uvec4(0, 8, 16, 24) & 0xFF); }

void main() {
  fill_level_table(kThreads);
  const int first = 16 * int(gl_GlobalInvocationID.x);
  if (first / kBlockCols * kBlockCols >= args.cols) return;
  const int token = int(Words(args.tokens).at[gl_WorkGroupID.y]);
  const int quad = token % kTileRows / 4;
  const int own = token % 4;
  const Address tile = nth(args.tiles, token / kTileRows, args.tile_bytes);
  const Address block = block_at(tile, first / kBlockCols);
  const int col = first % kBlockCols;
  vec4 values[4];
  if (kBits == 16) {
    [[unroll]] for (int i = 0; i < 16; ++i) values[i / 4][i % 4] = f16_column(block, quad, col + i)[own];
  } else {
    const Group group = read_group(block, quad, col / kGroupCols);
    const float row_scale = row_scales(tile, quad)[own];
    [[unroll]] for (int i = 0; i < 2; ++i) {
      uvec4 levels[2];
      read_levels(block, quad, col / 8 + i, levels[0], levels[1]);
      [[unroll]] for (int j = 0; j < 2; ++j) {
        values[2 * i + j] =
            (group.scale[own] * (level_values(levels[j][own]) - group.zero[own]) + group.bias[own]) * row_scale;
      }
    }
  }
  if (args.rotated != 0) hadamard(values);
  [[unroll]] for (int i = 0; i < 4; ++i) {
    vec4 result = values[i] * args.scale;
    if (args.rotated != 0) result *= rotation_factors(args.rotation, col + 4 * i);
    if (is_set(args.signs)) result *= load_four(args.signs, first + 4 * i, args.cols);
    store_four(row_at(args.results, int(gl_WorkGroupID.y), args.cols), first + 4 * i, args.cols, result);
  }
}
