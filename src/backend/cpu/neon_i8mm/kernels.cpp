// SMMLA multiplies eight columns of two outputs by those of two rows: twice the work of a dot product.
#include "backend/cpu/neon_dot/dot.h"

// NOLINTBEGIN(modernize-avoid-c-arrays)
namespace coppice {
namespace {

constexpr int kPairedRows = 4;  // Fewer rows do not repay the interleaving of the weights.

// Takes the place of two rows' InputBlocks. A run is the eight columns that one half of the bytes of two lines of a
// Q4Block holds: words 0 and 2 of a chunk, or 1 and 3.
struct InputPair {
  int8_t runs[2 * kChunks][2][8];
  float scales[2][2];  // In these three, the last index is the row. A repeat saves a shuffle.
  int16_t negated_sums[2][2][2];
  float sums[2];
  int32_t unused[4];
};
static_assert(sizeof(InputPair) == 2 * sizeof(InputBlock));

// An odd last row remains an InputBlock, with its codes in runs.
void quantize_paired_row(const InputRow& row, InputBlock* out, int index, int rows) {
  const float scale = norm_scale(row);
  for (int start = 0; start < row.cols; start += kBlockCols, out += rows) {
    InputBlock block;
    quantize_block(row, start, scale, &block);
    if (rows >= kPairedRows) {
      COPPICE_UNROLL
      for (int col = 0; col < kBlockCols; col += kChunkCols) {
        const auto words = load<Ints>(&block.codes[col]);
        store(&block.codes[col], __builtin_shufflevector(words, words, 0, 2, 1, 3));
      }
    }
    if (rows < kPairedRows || (index | 1) == rows) {
      out[index] = block;
      continue;
    }
    auto& pair = *reinterpret_cast<InputPair*>(out + (index & ~1));
    const int own = index & 1;
    COPPICE_UNROLL
    for (int run = 0; run < 2 * kChunks; ++run) std::memcpy(pair.runs[run][own], &block.codes[8 * run], 8);
    COPPICE_UNROLL
    for (int repeat = 0; repeat < 2; ++repeat) {
      pair.scales[repeat][own] = block.scale;
      pair.negated_sums[0][repeat][own] = block.negated_sums[0];
      pair.negated_sums[1][repeat][own] = block.negated_sums[1];
    }
    pair.sums[own] = block.sum;
  }
}

// As RowNumbers.
struct PairNumbers {
  COPPICE_INLINE Floats scale() const { return load<Floats>(in.scales); }
  COPPICE_INLINE Floats sum() const { return Floats(vdupq_n_u64(load<uint64_t>(in.sums))); }
  COPPICE_INLINE Floats negated_sum(int group) const {
    return to_floats(vmovl_s16(load<int16x4_t>(in.negated_sums[group])));
  }
  COPPICE_INLINE Ints subtract_sums(Ints total, int16x8_t factors) const {
    const auto sums = load<int16x8_t>(in.negated_sums);
    return vmlal_high_s16(vmlal_s16(total, vget_low_s16(factors), vget_low_s16(sums)), factors, sums);
  }

  const InputPair& in;
};

// The Form in which a vector is two outputs, each for two rows. Until `finish`, out[row + i] holds a pair's vector i.
struct ByPairs {
  static constexpr int kVectors = 2;

  static constexpr unsigned output(int i, int lane) { return 2 * i + lane / 2; }
  COPPICE_INLINE static Floats spread(Floats values, int i) {
    return Floats(arrange(uint8x16_t(values), uint8x16_t(values), i));
  }
  COPPICE_INLINE static uint8x16_t arrange(uint8x16_t a, uint8x16_t b, int i) {
    return uint8x16_t(i == 0 ? vzip1q_s32(Ints(a), Ints(b)) : vzip2q_s32(Ints(a), Ints(b)));
  }

  // A lone row is paired with zeros.
  template <int Rows, class Weights>
  COPPICE_INLINE static void add_rows(const Weights& weights, const InputBlock* in, TileRow* out, ptrdiff_t part) {
    const auto& pair = *reinterpret_cast<const InputPair*>(in);
    Ints sums[kVectors][Weights::kGroups] = {};
    COPPICE_UNROLL
    for (const int chunk : kChunkOrder) {
      COPPICE_UNROLL
      for (int half = 0; half < 2; ++half) {
        const int run = 2 * chunk + half;
        const int8x16_t inputs =
            Rows == 2 ? load<int8x16_t>(pair.runs[run]) : vcombine_s8(load<int8x8_t>(&in->codes[8 * run]), int8x8_t{});
        COPPICE_UNROLL
        for (int i = 0; i < kVectors; ++i) {
          Ints& sum = sums[i][chunk * Weights::kGroups / kChunks];
          sum = vmmlaq_s32(sum, weights.codes[chunk][2 * i + half], inputs);
        }
      }
    }
    Floats results[kVectors] = {out[0][part], out[1][part]};
    COPPICE_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      results[i] = Rows == 2 ? weights.add(i, sums[i], PairNumbers{pair}, results[i])
                             : weights.add(i, sums[i], RowNumbers{*in}, results[i]);
    }
    out[0][part] = results[0];
    out[1][part] = results[1];
  }

  static void finish(TileRow* out, int rows) {
    for (int row = 0; row < rows; row += 2) {
      for (int part = 0; part < kParts; ++part) {
        const float32x4x2_t apart = vuzpq_f32(out[row][part], out[row + 1][part]);
        out[row][part] = apart.val[0];
        out[row + 1][part] = apart.val[1];
      }
    }
  }
};

inline void multiply_int8_tiles(const Product& product, const std::byte* tile, int /*tiles*/, TileRow* out) {
  if (product.rows < kPairedRows) return multiply_tile_as<ByRows>(product, tile, out);
  multiply_tile_as<ByPairs>(product, tile, out);
}

constexpr Kernels paired_kernel_table(const char* name) {
  Kernels kernels = kernel_table(name);
  kernels.quantize_row = quantize_paired_row;
  return kernels;
}

}  // namespace

extern const Kernels kNeonI8mmKernels = paired_kernel_table("neon-i8mm");

}  // namespace coppice
// NOLINTEND(modernize-avoid-c-arrays)
