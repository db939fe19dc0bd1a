#pragma once

#include "backend/cpu/neon/primitives.h"

// A part of a block, four outputs by 64 columns, unpacked into 16 registers of signed bytes and a few of scales.
//
// A Form says how the four outputs lie in the lanes of kVectors vectors of results:
//   output(i, lane)   the output in that lane of vector i
//   spread(v, i)      vector i, from one that has a lane for each output
//   arrange(a, b, i)  the first or second vector of codes, from two that have a word for each output
// kSmallCodes says that no code's magnitude is above 32.
// Each `add` takes the exact sums of codes times inputs, by group, and an Input such as RowNumbers, and adds the
// block's share to a vector of results. It rounds in the same places in every Form, so they all give the same bits.
// NOLINTBEGIN(modernize-avoid-c-arrays, misc-definitions-in-headers)
namespace coppice {
namespace {

constexpr int kChunkCols = 16;
constexpr int kChunks = kBlockCols / kChunkCols;

using ChunkCodes = int8x16_t[4];

COPPICE_INLINE uint8x16_t load_part_bytes(const void* line, ptrdiff_t part) {
  return load<uint8x16_t>(static_cast<const std::byte*>(line) + part * 16);
}

// Fills `codes` with unpack(bytes, high half, group, i) for each arranged vector i.
template <class Form, class Block, class Unpack>
COPPICE_INLINE void unpack_nibbles(const Block& block, ptrdiff_t part, ChunkCodes (&codes)[kChunks],
                                   const Unpack& unpack) {
  COPPICE_UNROLL
  for (int chunk = 0; chunk < kChunks; ++chunk) {
    const uint8x16_t first = load_part_bytes(block.codes[2 * chunk], part);
    const uint8x16_t second = load_part_bytes(block.codes[2 * chunk + 1], part);
    COPPICE_UNROLL
    for (int step = 0; step < 4; ++step) {
      codes[chunk][step] =
          int8x16_t(unpack(Form::arrange(first, second, step / 2), step % 2 != 0, chunk / 2, step / 2));
    }
  }
}

constexpr auto kPlainNibbles = [](uint8x16_t bytes, bool high, int /*group*/, int /*i*/) {
  return high ? bytes >> 4 : bytes & 15;
};

// For each lane of vector i, where its output's Q4Block::Group starts in a part, as an index for a table look-up.
template <class Form>
COPPICE_INLINE uint32x4_t group_offsets(int i, unsigned group) {
  return uint32x4_t{Form::output(i, 0), Form::output(i, 1), Form::output(i, 2), Form::output(i, 3)} * 4 + 2 * group;
}

template <class Form>
struct Q4Weights {
  using Block = Q4Block;
  static constexpr int kGroups = 2;
  static constexpr bool kSmallCodes = true;

  COPPICE_INLINE Q4Weights(const Block& block, ptrdiff_t part) {
    unpack_nibbles<Form>(block, part, codes, kPlainNibbles);
    const uint8x16_t groups = load_part_bytes(block.groups, part);
    COPPICE_UNROLL
    for (int i = 0; i < Form::kVectors; ++i) {
      const auto first = uint16x8_t(group_offsets<Form>(i, 0));
      const uint16x8_t at = uint16x8_t{first[0], first[2], first[4], first[6], first[0], first[2], first[4], first[6]} +
                            uint16x8_t{0, 0, 0, 0, 2, 2, 2, 2} + 0xFF00;
      const auto narrow_scales = int16x8_t(vqtbl1q_u8(groups, uint8x16_t(at)));
      offsets[i] = narrow_scales * int16x8_t(vqtbl1q_u8(groups, uint8x16_t(at + 1)));
      scales[i][0] = vshll_n_s16(vget_low_s16(narrow_scales), 3);
      scales[i][1] = vshll_high_n_s16(narrow_scales, 3);
    }
  }

  template <class Input>
  COPPICE_INLINE Floats add(int i, const Ints (&sums)[kGroups], const Input& in, Floats results) const {
    const Ints total = in.subtract_sums(sums[0] * scales[i][0] + sums[1] * scales[i][1], offsets[i]);
    return multiply_add(to_floats(total), in.scale(), results);
  }

  ChunkCodes codes[kChunks];
  Ints scales[Form::kVectors][kGroups];  // Times 8.
  int16x8_t offsets[Form::kVectors];     // scale * zero
};

// The codes become 8 * code - zero, which takes 16 more instructions to unpack and two fewer for each row.
template <class Form>
struct CentredQ4Weights {
  using Block = Q4Block;
  static constexpr int kGroups = 2;
  static constexpr bool kSmallCodes = false;

  COPPICE_INLINE CentredQ4Weights(const Block& block, ptrdiff_t part) {
    const uint8x16_t groups = load_part_bytes(block.groups, part);
    unpack_nibbles<Form>(block, part, codes, [&](uint8x16_t bytes, bool high, int group, int i) {
      const auto zeros = uint8x16_t((group_offsets<Form>(i, group) + 1) * 0x01010101);
      return vhsubq_u8(high ? bytes & 0xF0 : bytes << 4, vqtbl1q_u8(groups + groups, zeros));
    });
    COPPICE_UNROLL
    for (int i = 0; i < Form::kVectors; ++i) {
      COPPICE_UNROLL
      for (int group = 0; group < kGroups; ++group) {
        scales[i][group] = Ints(vqtbl1q_u8(groups, uint8x16_t(group_offsets<Form>(i, group) | 0xFFFFFF00)));
      }
    }
  }

  template <class Input>
  COPPICE_INLINE Floats add(int i, const Ints (&sums)[kGroups], const Input& in, Floats results) const {
    return multiply_add(to_floats(sums[0] * scales[i][0] + sums[1] * scales[i][1]), in.scale(), results);
  }

  ChunkCodes codes[kChunks];
  Ints scales[Form::kVectors][kGroups];
};

// weight = scale * code + bias
template <class Form, int Groups>
struct AffineWeights {
  static constexpr int kGroups = Groups;

  COPPICE_INLINE void set_group(int group, Floats part_scales, Floats part_biases) {
    COPPICE_UNROLL
    for (int i = 0; i < Form::kVectors; ++i) {
      scales[i][group] = Form::spread(part_scales, i);
      biases[i][group] = Form::spread(part_biases, i);
    }
  }

  template <class Input>
  COPPICE_INLINE Floats add(int i, const Ints (&sums)[Groups], const Input& in, Floats results) const {
    if constexpr (Groups == 1) {
      return multiply_add(to_floats(sums[0]) * scales[i][0], in.scale(), multiply_add(biases[i][0], in.sum(), results));
    } else {
      Floats total = multiply_add(to_floats(sums[1]), scales[i][1], to_floats(sums[0]) * scales[i][0]);
      total = vfmsq_f32(total, in.negated_sum(0), biases[i][0]);
      total = vfmsq_f32(total, in.negated_sum(1), biases[i][1]);
      return multiply_add(total, in.scale(), results);
    }
  }

  ChunkCodes codes[kChunks];
  Floats scales[Form::kVectors][Groups];
  Floats biases[Form::kVectors][Groups];
};

template <class Form, int Groups>
struct Q4AffineWeights : AffineWeights<Form, Groups> {
  using Block = Q4AffineBlock<Groups>;
  static constexpr bool kSmallCodes = true;

  COPPICE_INLINE Q4AffineWeights(const Block& block, ptrdiff_t part) {
    unpack_nibbles<Form>(block, part, this->codes, kPlainNibbles);
    COPPICE_UNROLL
    for (int group = 0; group < Groups; ++group) {
      this->set_group(group, load_halves(&block.scales[group][part * kLanes]),
                      load_halves(&block.biases[group][part * kLanes]));
    }
  }
};

// Both operands of a product must be signed, so the codes count from -128 and the biases move by as much.
template <class Form>
struct Q8Weights : AffineWeights<Form, 1> {
  using Block = Q8Block;
  static constexpr bool kSmallCodes = false;

  COPPICE_INLINE Q8Weights(const Block& block, ptrdiff_t part) {
    COPPICE_UNROLL
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      COPPICE_UNROLL
      for (int step = 0; step < 4; ++step) {
        const auto* lines = &block.codes[4 * chunk + step % 2];
        const uint8x16_t bytes =
            Form::arrange(load_part_bytes(lines, part), load_part_bytes(lines + 2, part), step / 2);
        this->codes[chunk][step] = int8x16_t(bytes ^ 0x80);
      }
    }
    const Floats part_scales = load_halves(&block.scales[part * kLanes]);
    this->set_group(0, part_scales, multiply_add(part_scales, splat(128), load_halves(&block.biases[part * kLanes])));
  }
};

template <class Block>
COPPICE_INLINE uint8x16_t signed_levels(const Block& block, ptrdiff_t part, int col) {
  return uint8x16_t(stored_codes(block, part, col)) - Block::kCentre;
}

// The centre comes off the table instead.
template <class Levels>
COPPICE_INLINE uint8x16_t signed_levels(const TableBlock<Levels>& block, ptrdiff_t part, int col) {
  const uint8x16_t bytes = load_part_bytes(block.codes[col / 8], part);
  return vqtbl1q_u8(uint8x16_t(table_of<Levels>(AllLanes{})) - Levels::kCentre,
                    kPlainNibbles(bytes, (col & 4) != 0, 0, 0));
}

// Any other block, through the unpackers that all instruction sets share. Its levels are signed.
template <class Form, class AnyBlock>
struct LevelWeights {
  using Block = AnyBlock;
  static constexpr int kGroups = kBlockCols / Block::kGroup;
  static constexpr bool kSmallCodes = Block::kCentre <= 32;
  static constexpr bool kHasZeros = kHasTileHeader<Block>;

  COPPICE_INLINE LevelWeights(const Block& block, ptrdiff_t part) {
    COPPICE_UNROLL
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      const auto levels = [&](int word) { return signed_levels(block, part, chunk * kChunkCols + 4 * word); };
      COPPICE_UNROLL
      for (int step = 0; step < 4; ++step) {
        codes[chunk][step] = int8x16_t(Form::arrange(levels(step % 2), levels(step % 2 + 2), step / 2));
      }
    }
    COPPICE_UNROLL
    for (int i = 0; i < Form::kVectors; ++i) {
      COPPICE_UNROLL
      for (int group = 0; group < kGroups; ++group)
        scales[i][group] = Form::spread(group_scales(block, part, group), i);
      if constexpr (kHasZeros) {
        const auto pairs = int16x8_t(Form::spread(Floats(zero_offsets(block, part)), i));
        offsets[i] = vcombine_s16(vget_low_s16(vuzp1q_s16(pairs, pairs)), vget_low_s16(vuzp2q_s16(pairs, pairs)));
      }
    }
  }

  template <class Input>
  COPPICE_INLINE Floats add(int i, const Ints (&sums)[kGroups], const Input& in, Floats results) const {
    Floats total = to_floats(sums[0]) * scales[i][0];
    COPPICE_UNROLL
    for (int group = 1; group < kGroups; ++group) total = multiply_add(to_floats(sums[group]), scales[i][group], total);
    if constexpr (kHasZeros) total += to_floats(in.subtract_sums(Ints{}, offsets[i]));
    return multiply_add(total, in.scale(), results);
  }

  ChunkCodes codes[kChunks];
  Floats scales[Form::kVectors][kGroups];
  int16x8_t offsets[Form::kVectors];
};

}  // namespace
}  // namespace coppice
// NOLINTEND(modernize-avoid-c-arrays, misc-definitions-in-headers)
