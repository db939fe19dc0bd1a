#pragma once

#include "backend/cpu/neon/weights.h"

// A quantised tile times int8 rows. NEON's 32 registers hold a part of a block, so that is unpacked once and all the
// rows stream past it, two at a time. Within a block the sums are exact, and blocks are added in order, so a row's
// result is the same however many rows share the call.
// NOLINTBEGIN(modernize-avoid-c-arrays, misc-definitions-in-headers)
namespace coppice {
namespace {

constexpr int kPrefetchBytes = 2880;  // As on AVX2; not measured on Arm.
constexpr int kLineBytes = 64;
constexpr int kCentredRows = COPPICE_CENTRED_ROWS;  // From this many, CentredQ4Weights takes fewer instructions.

// A primitive: to each lane, adds the products of its four bytes in codes[i] and the four inputs in word i.
template <bool SmallCodes>
COPPICE_INLINE Ints dot_chunk(Ints sums, const ChunkCodes& codes, int8x16_t inputs);

// Groups take turns, so that neighbouring instructions do not wait for each other.
constexpr int kChunkOrder[kChunks] = {0, 2, 1, 3};

// An InputBlock's numbers, in the lanes of the results that they belong to: for one row, all of them.
struct RowNumbers {
  COPPICE_INLINE Floats scale() const { return splat(in.scale); }
  COPPICE_INLINE Floats sum() const { return splat(in.sum); }
  COPPICE_INLINE Floats negated_sum(int group) const {
    return splat(to_floats(vmovl_s16(load<int16x4_t>(in.negated_sums)))[group]);
  }
  // Takes away each group's sum of codes times that group's four factors.
  COPPICE_INLINE Ints subtract_sums(Ints total, int16x8_t factors) const {
    const auto sums = load<int16x4_t>(in.negated_sums);
    return vmlal_high_lane_s16(vmlal_lane_s16(total, vget_low_s16(factors), sums, 0), factors, sums, 1);
  }

  const InputBlock& in;
};

// The Form in which a lane is an output and a vector is a row, as in the file.
struct ByRows {
  static constexpr int kVectors = 1;

  static constexpr unsigned output(int /*i*/, int lane) { return lane; }
  COPPICE_INLINE static Floats spread(Floats values, int /*i*/) { return values; }
  COPPICE_INLINE static uint8x16_t arrange(uint8x16_t a, uint8x16_t b, int i) { return i == 0 ? a : b; }

  template <int Rows, class Weights>
  COPPICE_INLINE static void add_rows(const Weights& weights, const InputBlock* in, TileRow* out, ptrdiff_t part) {
    Ints sums[Rows][Weights::kGroups] = {};
    COPPICE_UNROLL
    for (const int chunk : kChunkOrder) {
      COPPICE_UNROLL
      for (int row = 0; row < Rows; ++row) {
        Ints& sum = sums[row][chunk * Weights::kGroups / kChunks];
        sum = dot_chunk<Weights::kSmallCodes>(sum, weights.codes[chunk],
                                              load<int8x16_t>(&in[row].codes[chunk * kChunkCols]));
      }
    }
    COPPICE_UNROLL
    for (int row = 0; row < Rows; ++row)
      out[row][part] = weights.add(0, sums[row], RowNumbers{in[row]}, out[row][part]);
  }

  static void finish(TileRow* /*out*/, int /*rows*/) {}
};

template <class Block>
COPPICE_INLINE void prefetch_after(const Block* block) {
  const char* ahead = reinterpret_cast<const char*>(block) + kPrefetchBytes;
  COPPICE_UNROLL
  for (size_t i = 0; i < sizeof(Block); i += kLineBytes) __builtin_prefetch(ahead + i);
}

template <class Form, class Weights>
[[gnu::noinline]] void add_blocks(const void* start, int blocks, const InputBlock* in, int rows, TileRow* out) {
  if (rows < 2) __builtin_unreachable();
  const auto* block = static_cast<const typename Weights::Block*>(start);
  for (const auto* end = block + blocks; block < end; ++block, in += rows) {
    prefetch_after(block);
#pragma GCC unroll 1
    for (ptrdiff_t part = 0; part < kParts; ++part) {
      const Weights weights(*block, part);
      const ptrdiff_t paired = rows & ~1;
      for (ptrdiff_t row = 0; row < paired; row += 2) Form::template add_rows<2>(weights, in + row, out + row, part);
      if (paired < rows) Form::template add_rows<1>(weights, in + paired, out + paired, part);
    }
  }
}

// A lone row's inputs and results stay in registers instead.
template <class Weights>
[[gnu::noinline]] void add_blocks_to_row(const void* start, int blocks, const InputBlock* in, TileRow* out) {
  const auto* block = static_cast<const typename Weights::Block*>(start);
  TileRow results = {};
  for (const auto* end = block + blocks; block < end; ++block, ++in) {
    prefetch_after(block);
    COPPICE_UNROLL
    for (ptrdiff_t part = 0; part < kParts; ++part) ByRows::add_rows<1>(Weights(*block, part), in, &results, part);
  }
  COPPICE_UNROLL
  for (ptrdiff_t part = 0; part < kParts; ++part) (*out)[part] = results[part];
}

template <class Form, class Weights>
COPPICE_INLINE void multiply_blocks(const Product& product, const void* blocks, TileRow* out) {
  const auto* in = static_cast<const InputBlock*>(product.input);
  if constexpr (std::is_same_v<Form, ByRows>) {
    if (product.rows == 1) return add_blocks_to_row<Weights>(blocks, product.blocks, in, out);
  }
  std::memset(out, 0, (product.rows + 1) / 2 * 2 * sizeof(TileRow));
  add_blocks<Form, Weights>(blocks, product.blocks, in, product.rows, out);
  Form::finish(out, product.rows);
}

template <class Form, class Block>
COPPICE_INLINE void multiply_blocks_of(const Product& product, const std::byte* blocks, TileRow* out) {
  if constexpr (std::is_same_v<Block, Q4Block>) {
    if (product.rows < kCentredRows) return multiply_blocks<Form, Q4Weights<Form>>(product, blocks, out);
    multiply_blocks<Form, CentredQ4Weights<Form>>(product, blocks, out);
  } else if constexpr (std::is_same_v<Block, Q8Block>) {
    multiply_blocks<Form, Q8Weights<Form>>(product, blocks, out);
  } else if constexpr (requires { &Block::biases; }) {
    multiply_blocks<Form, Q4AffineWeights<Form, kBlockCols / Block::kGroup>>(product, blocks, out);
  } else {
    multiply_blocks<Form, LevelWeights<Form, Block>>(product, blocks, out);
  }
}

template <class Form>
COPPICE_INLINE void multiply_tile_as(const Product& product, const std::byte* tile, TileRow* out) {
  const bool has_row_scales = visit_block_type(product.encoding, [&]<class Block>(BlockType<Block>) {
    if (kHasTileHeader<Block>) __builtin_prefetch(tile + kPrefetchBytes);
    multiply_blocks_of<Form, Block>(product, tile + (kHasTileHeader<Block> ? sizeof(TileHeader) : 0), out);
    return kHasTileHeader<Block>;
  });
  if (!has_row_scales) return;
  for (int row = 0; row < product.rows; ++row) {
    for (int part = 0; part < kParts; ++part) out[row][part] *= Floats(load_part(tile, part));
  }
}

}  // namespace
}  // namespace coppice
// NOLINTEND(modernize-avoid-c-arrays, misc-definitions-in-headers)
