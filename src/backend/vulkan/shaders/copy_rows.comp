#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

// A workgroup for each move, and a thread for each 32 bytes of a tile.
layout(local_size_x = kThreads) in;
layout(push_constant) uniform Arguments { CopyRowsArgs args; };

void main() {
  const ivec2 move = ivec2(WordPairs(args.moves).at[gl_WorkGroupID.x]);
  Words from = Words(nth(args.from, move.x / kTileRows, args.tile_bytes));
  Words to = Words(nth(args.to, move.y / kTileRows, args.tile_bytes));
  const ivec2 rows = move % kTileRows;
  for (int at = 32 * thread_index(); at < args.tile_bytes; at += 32 * kThreads) {
    const int in_part = at % args.part_bytes;
    if (in_part < args.wide_bytes) {
      if (in_part % 64 == 0) to.at[at / 4 + rows.y] = from.at[at / 4 + rows.x];
      continue;
    }
    // Two rows share this word, and both may be moving.
    const uint value = bitfieldExtract(from.at[at / 4 + rows.x / 2], rows.x % 2 * 16, 16);
    atomicAnd(to.at[at / 4 + rows.y / 2], ~(0xFFFFu << (rows.y % 2 * 16)));
    atomicOr(to.at[at / 4 + rows.y / 2], value << (rows.y % 2 * 16));
  }
}
