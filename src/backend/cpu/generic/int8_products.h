#pragma once

#include "backend/cpu/generic/vectors.h"

// A quantised tile times int8 rows. Within a block the arithmetic is exact, and blocks are added in order, so a row's
// result is the same however many rows share the call.
// NOLINTBEGIN(modernize-avoid-c-arrays, misc-definitions-in-headers)
namespace coppice {
namespace {

constexpr bool kWideSums = COPPICE_WIDE_SUMS;
constexpr int kInt8Rows = COPPICE_INT8_ROWS;  // How many rows' sums fit in registers.
constexpr int kPrefetchBytes = COPPICE_PREFETCH_BYTES;
constexpr int kLineBytes = 64;

// Primitives.
// Multiplies each lane's four bytes by the same four inputs, and adds the products: into the lane if COPPICE_WIDE_SUMS,
// or else two each into its 16-bit halves.
inline Ints dot_bytes(Ints sums, Ints unsigned_bytes, const int8_t* inputs);
inline Ints dot_shorts(Ints sums, Ints a, Ints b);  // Adds each lane's two products of signed 16-bit halves.
// Hides a value's history from the compiler, which would otherwise reorder a long integer sum and run out of registers.
inline void pin(Ints& value);

COPPICE_INLINE Ints load_part(const void* line, ptrdiff_t part) {
  return load<Ints>(static_cast<const std::byte*>(line) + part * static_cast<ptrdiff_t>(sizeof(Ints)));
}

constexpr int kNibbles = 0x0F0F0F0F;
constexpr int kBytes = -1;

// Adds four columns: the bits `Mask` at `shift` in each byte of a line of codes, times each row's inputs at `col`.
template <int Mask, int Rows>
COPPICE_INLINE void add_columns(const void* line, int shift, const InputBlock* in, int col,
                                Ints (&sums)[Rows][kParts]) {
  Ints codes[kParts];
  COPPICE_UNROLL
  for (int part = 0; part < kParts; ++part) codes[part] = (load_part(line, part) >> shift) & Mask;
  COPPICE_UNROLL
  for (int row = 0; row < Rows; ++row) {
    const int8_t* inputs = &in[row].codes[col];
    COPPICE_UNROLL
    for (int part = 0; part < kParts; ++part) {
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

// A group's sum must fit in 16 bits for dot_shorts to scale it. Narrow sums do, at 16 products a half. A wide sum does
// if the codes count from -8, so it starts at -8 times the inputs' sum and the zero points move by as much.
template <int Rows>
COPPICE_INLINE void add_block(const Q4Block& block, const InputBlock* in, TileRow* out) {
  Ints totals[Rows][kParts] = {};
  COPPICE_UNROLL
  for (int group = 0; group < 2; ++group) {
    Ints sums[Rows][kParts];
    COPPICE_UNROLL
    for (int row = 0; row < Rows; ++row) {
      COPPICE_UNROLL
      for (Ints& sum : sums[row]) sum = kWideSums ? splat_word(&in[row].centring[group]) : Ints{};
    }
    COPPICE_UNROLL
    for (int col = group * kGroupCols; col < (group + 1) * kGroupCols; col += 4) {
      add_columns<kNibbles>(block.codes[col / 8], col & 4, in, col, sums);
    }
    COPPICE_UNROLL
    for (int part = 0; part < kParts; ++part) {
      const auto groups = Shorts(load_part(block.groups, part));
      Ints scales = spread_half(Ints((groups & 0xFF) << 3), group);
      if constexpr (kWideSums) scales &= 0xFFFF;
      const auto zeros = Ints((groups & 0xFF) * ((groups >> 8) - (kWideSums ? 64 : 0)));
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

template <int Rows, int Groups>
COPPICE_INLINE void add_block(const Q4AffineBlock<Groups>& block, const InputBlock* in, TileRow* out) {
  Ints totals[Rows][kParts] = {};
  COPPICE_UNROLL
  for (int half = 0; half < 2; ++half) {
    Ints sums[Rows][kParts] = {};
    COPPICE_UNROLL
    for (int col = half * kGroupCols; col < (half + 1) * kGroupCols; col += 4) {
      add_columns<kNibbles>(block.codes[col / 8], col & 4, in, col, kWideSums && Groups == 1 ? totals : sums);
    }
    COPPICE_UNROLL
    for (ptrdiff_t part = 0; part < kParts; ++part) {
      const Floats scales = load_halves(&block.scales[half % Groups][part * kLanes]);
      const Floats biases = load_halves(&block.biases[half % Groups][part * kLanes]) * (Groups == 1 ? 1 : -0.125F);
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
template <int Rows>
COPPICE_INLINE void add_block(const Q8Block& block, const InputBlock* in, TileRow* out) {
  Ints totals[Rows][kParts] = {};
  COPPICE_UNROLL
  for (int col = 0; col < kBlockCols; col += 4) add_columns<kBytes>(block.codes[col / 4], 0, in, col, totals);
  COPPICE_UNROLL
  for (ptrdiff_t part = 0; part < kParts; ++part) {
    const Floats scales = load_halves(&block.scales[part * kLanes]);
    const Floats biases = load_halves(&block.biases[part * kLanes]);
    COPPICE_UNROLL
    for (int row = 0; row < Rows; ++row) {
      const Floats biased = multiply_add(biases, splat(in[row].sum), out[row][part]);
      out[row][part] = multiply_add(to_floats(totals[row][part]) * scales, splat(in[row].scale), biased);
    }
  }
}

// The rows go in `full` batches of Rows and then batches of one fewer. Every batch uses a block before the next is
// touched, so the weights are read at an even pace while the arithmetic goes on.
template <int Rows, class Block>
[[gnu::noinline]] void add_blocks(const Block* block, int blocks, const InputBlock* in, int rows, int full,
                                  TileRow* out) {
  for (const Block* end = block + blocks; block < end; ++block, in += rows) {
    const char* ahead = reinterpret_cast<const char*>(block) + kPrefetchBytes;
    COPPICE_UNROLL
    for (size_t i = 0; i < sizeof(Block); i += kLineBytes) __builtin_prefetch(ahead + i);
    int row = 0;
    for (; row < full * Rows; row += Rows) {
      const Block* fresh = block;
      asm("" : "+r"(fresh) : "r"(row));  // Unpacking again is cheaper than the spills of hoisting it.
      add_block<Rows>(*fresh, in + row, out + row);
    }
    if constexpr (Rows > 1) {
      for (; row < rows; row += Rows - 1) {
        const Block* fresh = block;
        asm("" : "+r"(fresh) : "r"(row));
        add_block<Rows - 1>(*fresh, in + row, out + row);
      }
    }
  }
}

template <class Block>
COPPICE_INLINE void multiply_blocks(const Product& product, const void* blocks, TileRow* out) {
  constexpr int kMost = kInt8Rows - (!kWideSums && std::is_same_v<Block, Q8Block> ? 1 : 0);
  const int batches = (product.rows + kMost - 1) / kMost;
  const int size = (product.rows + batches - 1) / batches;
  with_count<kMost>(size, [&]<int Rows>(Count<Rows>) {
    add_blocks<Rows>(static_cast<const Block*>(blocks), product.blocks, static_cast<const InputBlock*>(product.input),
                     product.rows, product.rows - batches * (Rows - 1), out);
  });
}

inline void multiply_int8_tile(const Product& product, const std::byte* tile, TileRow* out) {
  std::memset(out, 0, product.rows * sizeof(TileRow));
  if (product.encoding == Encoding::kQ8) return multiply_blocks<Q8Block>(product, tile, out);
  if (product.encoding == Encoding::kQ4G32) return multiply_blocks<Q4AffineBlock<2>>(product, tile, out);
  if (product.encoding == Encoding::kQ4G64) return multiply_blocks<Q4AffineBlock<1>>(product, tile, out);
  __builtin_prefetch(tile + kPrefetchBytes);
  multiply_blocks<Q4Block>(product, tile + sizeof(Q4Header), out);
  for (int row = 0; row < product.rows; ++row) {
    for (int part = 0; part < kParts; ++part) out[row][part] *= Floats(load_part(tile, part));
  }
}

}  // namespace
}  // namespace coppice
// NOLINTEND(modernize-avoid-c-arrays, misc-definitions-in-headers)
