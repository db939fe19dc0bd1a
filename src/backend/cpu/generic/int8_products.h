#pragma once

#include "backend/cpu/generic/unpackers.h"

// Quantised tiles times int8 rows. Within a block the arithmetic is exact, and blocks are added in order, so a row's
// result is the same however many rows share the call.
// NOLINTBEGIN(modernize-avoid-c-arrays, misc-definitions-in-headers)
namespace coppice {
namespace {

constexpr bool kWideSums = COPPICE_WIDE_SUMS;
constexpr int kInt8Rows = COPPICE_INT8_ROWS;  // How many rows share one unpacking.
constexpr int kPrefetchBytes = COPPICE_PREFETCH_BYTES;
constexpr int kLineBytes = 64;
constexpr int kPanelParts = kInt8Tiles * kParts;
constexpr int kMostOneStreamRows = 4;  // More are bound by arithmetic.

// Some rows' results, of which each has kPanelParts vectors.
struct PanelSums {
  Floats* first;

  COPPICE_INLINE Floats* operator[](ptrdiff_t row) const { return first + row * kPanelParts; }
};

// The blocks that have the same columns, in as many tiles as make Width vectors of outputs.
template <class Block, int Width>
struct Panel {
  const Block* first;
  size_t stride;  // In bytes. It is 0 if the matrix has run out of tiles.

  // The one that holds this vector of outputs.
  COPPICE_INLINE const Block& operator[](int part) const {
    return *reinterpret_cast<const Block*>(reinterpret_cast<const std::byte*>(first) + part / kParts * stride);
  }
};

// Primitives.
// Multiplies each lane's four bytes by the same four inputs, and adds the products: into the lane if COPPICE_WIDE_SUMS,
// or else two each into its 16-bit halves.
inline Ints dot_bytes(Ints sums, Ints unsigned_bytes, const int8_t* inputs);
inline Ints dot_shorts(Ints sums, Ints a, Ints b);  // Adds each lane's two products of signed 16-bit halves.
// Hides a value's history from the compiler, which would otherwise reorder a long integer sum and run out of registers.
inline void pin(Ints& value);

constexpr int kNibbles = 0x0F0F0F0F;
constexpr int kBytes = -1;
constexpr int kFewestSumsInHalves = kLanes - 1;  // A set has 2 * kLanes registers, and the operands take four.

// Adds four columns: the bits `Mask` at `shift` in each byte of a line of codes, times each row's inputs at `col`.
template <int Mask, int Rows, class Block, int Width>
COPPICE_INLINE void add_columns(Panel<Block, Width> panel, int line, int shift, const InputBlock* in, int col,
                                Ints (&sums)[Rows][Width]) {
  Ints codes[Width];
  COPPICE_UNROLL
  for (int part = 0; part < Width; ++part) codes[part] = (load_part(panel[part].codes[line], part) >> shift) & Mask;
  COPPICE_UNROLL
  for (int row = 0; row < Rows; ++row) {
    const int8_t* inputs = &in[row].codes[col];
    COPPICE_UNROLL
    for (int part = 0; part < Width; ++part) {
      Ints& sum = sums[row][part];
      if constexpr (kWideSums || Mask == kNibbles) {
        sum = dot_bytes(sum, codes[part], inputs);
      } else {
        sum = dot_shorts(sum, dot_bytes(Ints{}, codes[part], inputs), Ints{} + 0x10001);
      }
      pin(sum);
    }
  }
}

template <int Half, int... Lane>
COPPICE_INLINE Ints spread_half(Ints pairs, std::integer_sequence<int, Lane...> /*halves*/) {
  return Ints(__builtin_shufflevector(Shorts(pairs), Shorts(pairs), ((Lane & ~1) | Half)...));
}

// Copies one 16-bit half of each lane to both.
COPPICE_INLINE Ints spread_half(Ints pairs, int half) {
  using Halves = std::make_integer_sequence<int, 2 * kLanes>;
  return half == 0 ? spread_half<0>(pairs, Halves{}) : spread_half<1>(pairs, Halves{});
}

COPPICE_INLINE Ints swap_halves(Ints pairs) {
  return Ints(swap_lanes<1>(Shorts(pairs), std::make_integer_sequence<int, 2 * kLanes>{}));
}

// In a lane's two 16-bit halves: each group's scale, and that times its zero point.
COPPICE_INLINE Ints paired_scales(Shorts groups) { return Ints((groups & 0xFF) << 3); }
COPPICE_INLINE Ints paired_zeros(Shorts groups) {
  return Ints((groups & 0xFF) * ((groups >> 8) - (kWideSums ? 64 : 0)));
}

// For wide sums that are too many to keep two of each in registers, with the same results. Each group in turn is summed
// in a lane's low half, from a start that leaves it between 0 and 65535, so that it does not touch the other half.
template <int Rows, int Width>
COPPICE_INLINE void add_block_in_halves(Panel<Q4Block, Width> panel, const InputBlock* in, PanelSums out) {
  Ints sums[Rows][Width];
  COPPICE_UNROLL
  for (int row = 0; row < Rows; ++row) {
    COPPICE_UNROLL
    for (Ints& sum : sums[row]) sum = splat_word(&in[row].centring[kPairedCentring]);
  }
  COPPICE_UNROLL
  for (int col = kGroupCols; col < kBlockCols; col += 4) add_columns<kNibbles>(panel, col / 8, col & 4, in, col, sums);
  COPPICE_UNROLL
  for (auto& row : sums) {
    COPPICE_UNROLL
    for (Ints& sum : row) pin(sum = swap_halves(sum));
  }
  COPPICE_UNROLL
  for (int col = 0; col < kGroupCols; col += 4) add_columns<kNibbles>(panel, col / 8, col & 4, in, col, sums);
  Ints scales[Width];
  Ints zeros[Width];
  COPPICE_UNROLL
  for (int part = 0; part < Width; ++part) {
    const auto groups = Shorts(load_part(panel[part].groups, part));
    scales[part] = paired_scales(groups);
    zeros[part] = paired_zeros(groups);
  }
  COPPICE_UNROLL
  for (int row = 0; row < Rows; ++row) {
    COPPICE_UNROLL
    for (int part = 0; part < Width; ++part) {
      const Ints scaled = dot_shorts(Ints{}, sums[row][part] ^ ~0x7FFF7FFF, scales[part]);
      const Ints total = dot_shorts(scaled, zeros[part], splat_word(in[row].negated_sums));
      out[row][part] = multiply_add(to_floats(total), splat(in[row].scale), out[row][part]);
    }
  }
}

// A group's sum must fit in 16 bits for dot_shorts to scale it. Narrow sums do, at 16 products a half. A wide sum does
// if the codes count from -8, so it starts at -8 times the inputs' sum and the zero points move by as much.
template <int Rows, int Width>
COPPICE_INLINE void add_block(Panel<Q4Block, Width> panel, const InputBlock* in, PanelSums out) {
  if constexpr (kWideSums && Rows * Width >= kFewestSumsInHalves) return add_block_in_halves<Rows>(panel, in, out);
  Ints totals[Rows][Width] = {};
  COPPICE_UNROLL
  for (int group = 0; group < 2; ++group) {
    Ints sums[Rows][Width];
    COPPICE_UNROLL
    for (int row = 0; row < Rows; ++row) {
      COPPICE_UNROLL
      for (Ints& sum : sums[row]) sum = kWideSums ? splat_word(&in[row].centring[group]) : Ints{};
    }
    COPPICE_UNROLL
    for (int col = group * kGroupCols; col < (group + 1) * kGroupCols; col += 4) {
      add_columns<kNibbles>(panel, col / 8, col & 4, in, col, sums);
    }
    COPPICE_UNROLL
    for (int part = 0; part < Width; ++part) {
      const auto groups = Shorts(load_part(panel[part].groups, part));
      Ints scales = spread_half(paired_scales(groups), group);
      if constexpr (kWideSums) scales &= 0xFFFF;
      const Ints zeros = paired_zeros(groups);
      COPPICE_UNROLL
      for (int row = 0; row < Rows; ++row) {
        Ints& total = totals[row][part];
        if (group == 0) {
          total = dot_shorts(Ints{}, sums[row][part], scales);
        } else {
          total = dot_shorts(dot_shorts(total, sums[row][part], scales), zeros, splat_word(in[row].negated_sums));
          out[row][part] = multiply_add(to_floats(total), splat(in[row].scale), out[row][part]);
        }
      }
    }
  }
}

template <int Rows, int Groups, int Width>
COPPICE_INLINE void add_block(Panel<Q4AffineBlock<Groups>, Width> panel, const InputBlock* in, PanelSums out) {
  Ints totals[Rows][Width] = {};
  COPPICE_UNROLL
  for (int half = 0; half < 2; ++half) {
    Ints sums[Rows][Width] = {};
    COPPICE_UNROLL
    for (int col = half * kGroupCols; col < (half + 1) * kGroupCols; col += 4) {
      add_columns<kNibbles>(panel, col / 8, col & 4, in, col, kWideSums && Groups == 1 ? totals : sums);
    }
    COPPICE_UNROLL
    for (int part = 0; part < Width; ++part) {
      const Floats scales = load_half_part(panel[part].scales[half % Groups], part);
      const Floats biases = load_half_part(panel[part].biases[half % Groups], part) * (Groups == 1 ? 1 : -0.125F);
      COPPICE_UNROLL
      for (int row = 0; row < Rows; ++row) {
        Ints total = Groups == 1 ? totals[row][part] : kWideSums ? sums[row][part] : Ints{};
        if constexpr (!kWideSums) total = dot_shorts(total, sums[row][part], Ints{} + 0x10001);
        Floats& result = out[row][part];
        if constexpr (Groups == 2) {
          const Floats offset = biases * to_floats(splat_word(&in[row].centring[half]));
          result = multiply_add(multiply_add(to_floats(total), scales, offset), splat(in[row].scale), result);
        } else if (half == 0) {
          totals[row][part] = total;
        } else {
          result = multiply_add(to_floats(total) * scales, splat(in[row].scale),
                                multiply_add(biases, splat(in[row].sum), result));
        }
      }
    }
  }
}

// Narrow sums hold only one pair of products of whole bytes, and only because of how the inputs were rounded.
template <int Rows, int Width>
COPPICE_INLINE void add_block(Panel<Q8Block, Width> panel, const InputBlock* in, PanelSums out) {
  Ints totals[Rows][Width] = {};
  COPPICE_UNROLL
  for (int col = 0; col < kBlockCols; col += 4) add_columns<kBytes>(panel, col / 4, 0, in, col, totals);
  COPPICE_UNROLL
  for (int part = 0; part < Width; ++part) {
    const Floats scales = load_half_part(panel[part].scales, part);
    const Floats biases = load_half_part(panel[part].biases, part);
    COPPICE_UNROLL
    for (int row = 0; row < Rows; ++row) {
      const Floats biased = multiply_add(biases, splat(in[row].sum), out[row][part]);
      out[row][part] = multiply_add(to_floats(totals[row][part]) * scales, splat(in[row].scale), biased);
    }
  }
}

// Adds the products of `Cols` columns from `start` to sums that are whole lanes.
template <int Cols, int Rows, class Block, int Width>
COPPICE_INLINE void add_levels(Panel<Block, Width> panel, const InputBlock* in, int start, Ints (&sums)[Rows][Width]) {
  // As many lines of levels as one sum takes at a time. For narrow sums, no more than 16 bits can hold.
  constexpr int kLargest = kLargestLevel<Block>;
  constexpr int kRun = kWideSums || kLargest > 63 ? 1 : kLargest > 31 ? 2 : 4;
  constexpr int kHeld = kWideSums ? 1 : 4;
  COPPICE_UNROLL
  for (int col = start; col < start + Cols; col += 4 * kHeld) {
    Ints levels[kHeld][Width];
    COPPICE_UNROLL
    for (int i = 0; i < kHeld * Width; ++i) {
      const int part = i % Width;
      levels[i / Width][part] = unsigned_levels(panel[part], part, col + i / Width * 4);
    }
    COPPICE_UNROLL
    for (int row = 0; row < Rows; ++row) {
      COPPICE_UNROLL
      for (int run = 0; run < kHeld; run += kRun) {
        COPPICE_UNROLL
        for (int part = 0; part < Width; ++part) {
          Ints& sum = sums[row][part];
          Ints products = kWideSums ? sum : Ints{};
          COPPICE_UNROLL
          for (int i = run; i < run + kRun; ++i) {
            products = dot_bytes(products, levels[i][part], &in[row].codes[col + 4 * i]);
          }
          sum = kWideSums ? products : dot_shorts(sum, products, Ints{} + 0x10001);
          pin(sum);
        }
      }
    }
  }
}

// Any other block goes through its unpackers. A group's sum starts at the inputs' centring, and so comes out as if
// the levels were signed.
template <int Rows, class Block, int Width>
COPPICE_INLINE void add_block(Panel<Block, Width> panel, const InputBlock* in, PanelSums out) {
  constexpr int kGroups = kBlockCols / Block::kGroup;
  constexpr bool kHasZeros = kHasTileHeader<Block>;
  Floats totals[Rows][Width] = {};
  COPPICE_UNROLL
  for (int group = 0; group < kGroups; ++group) {
    Ints sums[Rows][Width];
    COPPICE_UNROLL
    for (int row = 0; row < Rows; ++row) {
      COPPICE_UNROLL
      for (Ints& sum : sums[row]) sum = splat_word(&in[row].centring[group]);
    }
    add_levels<Block::kGroup>(panel, in, group * Block::kGroup, sums);
    COPPICE_UNROLL
    for (int part = 0; part < Width; ++part) {
      const Floats scales = group_scales(panel[part], part, group);
      COPPICE_UNROLL
      for (int row = 0; row < Rows; ++row) {
        Floats& total = totals[row][part];
        if constexpr (kHasZeros) {
          const Ints offsets = zero_offsets(panel[part], part);
          if (group == 0) total = to_floats(dot_shorts(Ints{}, offsets, splat_word(in[row].negated_sums)));
        }
        const Floats sum = to_floats(sums[row][part]);
        total = group == 0 && !kHasZeros ? sum * scales : multiply_add(sum, scales, total);
        if (group == kGroups - 1) out[row][part] = multiply_add(total, splat(in[row].scale), out[row][part]);
      }
    }
  }
}

// How far ahead each of so many tiles is prefetched, so that as much is in flight however many are read at once.
template <int Tiles>
constexpr size_t kPrefetchDistance = size_t{kPrefetchBytes} * kInt8Tiles / Tiles;

// Asks for a block's worth of each tile's weights, some way ahead. Past a tile's end, those of the next panel's tile.
template <class Block, int Width>
COPPICE_INLINE void prefetch(Panel<Block, Width> panel, size_t bytes_left) {
  constexpr int kTiles = Width / kParts;
  size_t distance = kPrefetchDistance<kTiles>;
  if constexpr (kTiles > 1) {
    distance = smaller(distance, panel.stride);
    if (distance >= bytes_left) distance += (kTiles - 1) * panel.stride;
  }
  COPPICE_UNROLL
  for (int part = 0; part < Width; part += kParts) {
    const char* ahead = reinterpret_cast<const char*>(&panel[part]) + distance;
    COPPICE_UNROLL
    for (size_t i = 0; i < sizeof(Block); i += kLineBytes) __builtin_prefetch(ahead + i);
  }
}

// The rows go in `full` batches of Rows and then batches of one fewer. Every batch uses a block before the next is
// touched, so the weights are read at an even pace while the arithmetic goes on.
template <int Rows, class Block, int Width>
[[gnu::noinline]] void add_blocks(Panel<Block, Width> panel, int blocks, const InputBlock* in, int rows, int full,
                                  PanelSums out) {
  for (; blocks > 0; --blocks, ++panel.first, in += rows) {
    prefetch(panel, blocks * sizeof(Block));
    int row = 0;
    for (; row < full * Rows; row += Rows) {
      Panel<Block, Width> fresh = panel;
      asm("" : "+r"(fresh.first) : "r"(row));  // Unpacking again is cheaper than the spills of hoisting it.
      add_block<Rows>(fresh, in + row, {out[row]});
    }
    if constexpr (Rows > 1 && 2 * Rows >= kInt8Rows && Width == kPanelParts) {  // Otherwise there is one batch.
      for (; row < rows; row += Rows - 1) {
        Panel<Block, Width> fresh = panel;
        asm("" : "+r"(fresh.first) : "r"(row));
        add_block<Rows - 1>(fresh, in + row, {out[row]});
      }
    }
  }
}

template <class Block>
COPPICE_INLINE void multiply_blocks(const Product& product, const void* blocks, size_t stride, PanelSums out) {
  constexpr int kMost = kInt8Rows - (!kWideSums && std::is_same_v<Block, Q8Block> ? 1 : 0);
  const Panel<Block, kPanelParts> panel{static_cast<const Block*>(blocks), stride};
  const auto* in = static_cast<const InputBlock*>(product.input);
  const int batches = (product.rows + kMost - 1) / kMost;
  const int size = (product.rows + batches - 1) / batches;
  with_count<kMost>(size, [&]<int Rows>(Count<Rows>) {
    if constexpr (kInt8Tiles > 1 && Rows <= kMostOneStreamRows) {
      if (product.one_stream && batches == 1) {
        for (int part = 0; part < (stride > 0 ? kPanelParts : kParts); part += kParts) {
          if (kHasTileHeader<Block>)
            __builtin_prefetch(reinterpret_cast<const char*>(&panel[part]) + kPrefetchDistance<1> - kLineBytes);
          add_blocks<Rows, Block, kParts>({&panel[part], 0}, product.blocks, in, Rows, 1, {out.first + part});
        }
        return;
      }
    }
    add_blocks<Rows>(panel, product.blocks, in, product.rows, product.rows - batches * (Rows - 1), out);
  });
}

inline void multiply_int8_tiles(const Product& product, const std::byte* tile, int tiles, TileRow* out) {
  const PanelSums sums{reinterpret_cast<Floats*>(out)};
  const size_t stride = tiles > 1 ? product.tile_bytes : 0;
  std::memset(out, 0, product.rows * sizeof(TileRow) * kInt8Tiles);
  const bool has_row_scales = visit_block_type(product.encoding, [&]<class Block>(BlockType<Block>) {
    if (kHasTileHeader<Block>) __builtin_prefetch(tile + kPrefetchBytes);
    multiply_blocks<Block>(product, tile + (kHasTileHeader<Block> ? sizeof(TileHeader) : 0), stride, sums);
    return kHasTileHeader<Block>;
  });
  if (!has_row_scales) return;
  for (int row = 0; row < product.rows; ++row) {
    for (int part = 0; part < kPanelParts; ++part) {
      sums[row][part] *= Floats(load_part(tile + part / kParts * stride, part));
    }
  }
}

}  // namespace
}  // namespace coppice
// NOLINTEND(modernize-avoid-c-arrays, misc-definitions-in-headers)
