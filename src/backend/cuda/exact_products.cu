#include "backend/cuda/product_parts.cuh"
#include "backend/exact_math.h"
#include "format/tile_codes.h"

// Experts' products with the CPU's very bits. A block's integer sums are exact in any order, so many threads make them
// at once. One thread then scales and adds an output's blocks in order, with the roundings of cpu/generic/.
namespace coppice::cuda {
namespace {

constexpr int kBlockWords = kBlockCols / 4;
constexpr int kBlocksAtOnce = 16;
constexpr int kExactThreads = kBlocksAtOnce * kTileRows;

struct alignas(16) ExactInput {
  uint32_t codes[kBlockWords];
  int quarter_sums[4];
  float scale;
  float sum;
};

struct Quantizing {
  const float* values;
  ExactInput* out;
  uint64_t signs;
  int cols;
  int blocks;
  int rotated;
  int by_pairs;
};

// Half a warp for each block of a row. It also settles, as InputExtras describes.
__global__ void quantize_kernel(const Quantizing q) {
  await_earlier_kernels(true);
  let_next_kernel_start();
  const int block = (blockIdx.y * blockDim.x + threadIdx.x) / kBlockWords;
  const int word = threadIdx.x % kBlockWords;
  float4 v = load_quad(q.values + size_t{blockIdx.x} * q.cols, block * kBlockCols + 4 * word, q.cols);
  if (q.rotated) v = hadamard(times(v, rotation_factors(q.signs, 4 * word)));
  const float4 sizes{fabsf(v.x), fabsf(v.y), fabsf(v.z), fabsf(v.w)};
  const float own = q.by_pairs ? fmaxf(sizes.x + sizes.y, sizes.z + sizes.w)
                               : fmaxf(fmaxf(sizes.x, sizes.y), fmaxf(sizes.z, sizes.w));
  const float largest = fmaxf(lane_max<kBlockWords>(own), 1e-30F);
  uint32_t codes = 0;
  for (const float value : {v.w, v.z, v.y, v.x})
    codes = codes << 8 | (__float_as_uint(value * (127 / largest) + kRounder) & 0xFF);
  const float quarter = lane_sum<4>(static_cast<float>(__dp4a(static_cast<int>(codes), 0x01010101, 0)));
  const float total = lane_sum<kBlockWords>(word % 4 == 0 ? quarter : 0);
  if (block >= q.blocks) return;
  ExactInput& out = q.out[size_t{blockIdx.x} * q.blocks + block];
  out.codes[word] = codes;
  if (word % 4 == 0) out.quarter_sums[word / 4] = static_cast<int>(quarter);
  if (word == 0) out.scale = largest / 127, out.sum = largest / 127 * total;
}

__device__ int dot_unsigned(uint32_t levels, uint32_t inputs, int sum) {
  asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(levels), "r"(inputs));
  return sum;
}

__device__ float widened(uint16_t bits) { return __half2float(__ushort_as_half(bits)); }

// A row's four codes from `col`, a byte each.
template <class Block>
__device__ uint32_t code_word(const Block& block, int row, int col) {
  const auto word = [&](int line) { return *reinterpret_cast<const uint32_t*>(block.codes[line][row]); };
  if constexpr (Block::kBits == 8) return word(col / 4);
  uint32_t codes = word(col / 8) >> (col & 4) & 0x0F0F0F0F;
  if constexpr (Block::kBits == 5 || Block::kBits == 6) {
    using High = HighBits<Block::kBits>;
    codes |= (word(High::line(col)) >> High::shift(col) & ((1 << High::kCount) - 1) * 0x01010101) << 4;
  }
  return codes;
}

template <class Block>
__device__ uint32_t level_word(const Block& block, int row, int col) {
  return code_word(block, row, col);
}

template <class Levels>
__device__ uint32_t level_word(const TableBlock<Levels>& block, int row, int col) {
  const uint32_t bytes = code_word(block, row, col);
  if constexpr (std::is_same_v<Levels, EvenLevels>) return bytes;
  const uint32_t nibbles = __byte_perm(bytes | bytes >> 4, 0, 0x4420);
  return __byte_perm(look_up(Levels::kFirst, nibbles & 0x7777), look_up(Levels::kSecond, nibbles & 0x7777),
                     (nibbles >> 1 & 0x4444) | 0x3210);
}

// For each group, the sum of levels times inputs, and that of the inputs.
template <class Block>
struct GroupSums {
  static constexpr int kGroups = kBlockCols / Block::kGroup;

  __device__ GroupSums(const uint32_t (&levels)[kBlockWords], const ExactInput& in) {
    COPPICE_UNROLL
    for (int word = 0; word < kBlockWords; ++word) {
      const int group = word * kGroups / kBlockWords;
      products[group] = dot_unsigned(levels[word], in.codes[word], products[group]);
      if (word % 4 == 0) inputs[group] += in.quarter_sums[word / 4];
    }
  }

  __device__ float centred(int group) const {
    return static_cast<float>(products[group] - Block::kCentre * inputs[group]);
  }

  int products[kGroups] = {};
  int inputs[kGroups] = {};
};

// What a block adds to an output, as one or two numbers that add_terms takes.
__device__ float2 terms_of(const Q4Block& block, int row, const GroupSums<Q4Block>& sums) {
  int total = 0;
  for (int g = 0; g < 2; ++g)
    total += block.groups[row][g].scale * (8 * sums.products[g] - block.groups[row][g].zero * sums.inputs[g]);
  return {static_cast<float>(total), 0};
}

__device__ float2 terms_of(const Q5Block& block, int row, const GroupSums<Q5Block>& sums) {
  const auto& groups = block.groups[row];
  int offsets = 0;
  for (int g = 0; g < 2; ++g) offsets -= groups[g].scale * (groups[g].zero - 8 * Q5Block::kCentre) * sums.inputs[g];
  auto total = static_cast<float>(offsets);
  for (int g = 0; g < 2; ++g) total = fmaf(sums.centred(g), static_cast<float>(8 * groups[g].scale), total);
  return {total, 0};
}

__device__ float2 terms_of(const Q4AffineBlock<2>& block, int row, const GroupSums<Q4AffineBlock<2>>& sums) {
  const auto term = [&](int g) {
    const float offset = widened(block.biases[g][row]) * -0.125F * static_cast<float>(-8 * sums.inputs[g]);
    return fmaf(static_cast<float>(sums.products[g]), widened(block.scales[g][row]), offset);
  };
  return {term(0), term(1)};
}

__device__ float2 terms_of(const Q4AffineBlock<1>& block, int row, const GroupSums<Q4AffineBlock<1>>& sums) {
  return {static_cast<float>(sums.products[0]) * widened(block.scales[0][row]), widened(block.biases[0][row])};
}

__device__ float2 terms_of(const Q8Block& block, int row, const GroupSums<Q8Block>& sums) {
  return {static_cast<float>(sums.products[0]) * widened(block.scales[row]), widened(block.biases[row])};
}

template <class Block>
__device__ float group_scale(const Block& block, int row, int group) {
  return widened(block.scales[group][row]);
}

template <int Bits>
__device__ float group_scale(const FactorBlock<Bits>& block, int row, int group) {
  return static_cast<float>(block.scales[row][group]) * widened(block.factors[row]);
}

template <class Block>
__device__ float2 terms_of(const Block& block, int row, const GroupSums<Block>& sums) {
  float total = sums.centred(0) * group_scale(block, row, 0);
  COPPICE_UNROLL
  for (int g = 1; g < sums.kGroups; ++g) total = fmaf(sums.centred(g), group_scale(block, row, g), total);
  return {total, 0};
}

template <class Block>
__device__ float add_terms(float result, float2 terms, const ExactInput& in) {
  if constexpr (Block::kGroup == kBlockCols) return fmaf(terms.x, in.scale, fmaf(terms.y, in.sum, result));
  result = fmaf(terms.x, in.scale, result);
  return std::is_same_v<Block, Q4AffineBlock<2>> ? fmaf(terms.y, in.scale, result) : result;
}

// The lane-by-lane steps of exact_math.h.
struct OneFloat {
  using Value = float;
  __device__ static float all(float value) { return value; }
  __device__ static float fused(float a, float b, float c) { return fmaf(a, b, c); }
  __device__ static float power_of_two(float rounded) {
    return __uint_as_float(((__float_as_uint(rounded) + 127) & 0xFF) << 23);
  }
};

// A thread block takes one tile for one group of routes, and with a gate also the same tile of the up matrix.
template <class Block>
__global__ void __launch_bounds__(2 * kExactThreads) exact_kernel(const __grid_constant__ Products p) {
  __shared__ float2 all_terms[2][kNarrowGroup][kBlocksAtOnce][kTileRows];
  await_earlier_kernels();
  const Company company(p, blockIdx.y, kNarrowGroup, true);
  if (company.count == 0) return;
  const Job& job = p.jobs[0];
  const int side = threadIdx.y;
  const int row = threadIdx.x % kTileRows;
  const int place = threadIdx.x / kTileRows;  // Its block of each run, and then the route that it adds up.
  const bool adds = place < company.count;
  const std::byte* tile = company.weights + job.tiles[side] + blockIdx.x * job.tile_bytes;
  const auto* blocks = reinterpret_cast<const Block*>(tile + (kHasTileHeader<Block> ? sizeof(TileHeader) : 0));
  const auto inputs_of = [&](int route) {
    return reinterpret_cast<const ExactInput*>(job.input.values) +
           static_cast<size_t>(company.in_row(p, route)) * p.blocks;
  };
  auto& terms = all_terms[side];
  const ExactInput* own_inputs = inputs_of(place);
  float result = 0;
  for (int first = 0; first < p.blocks; first += kBlocksAtOnce) {
    if (const int block = first + place; block < p.blocks) {
      uint32_t levels[kBlockWords];
      COPPICE_UNROLL
      for (int word = 0; word < kBlockWords; ++word) levels[word] = level_word(blocks[block], row, 4 * word);
      for (int route = 0; route < company.count; ++route) {
        const ExactInput in = inputs_of(route)[block];
        terms[route][place][row] = terms_of(blocks[block], row, GroupSums<Block>(levels, in));
      }
    }
    __syncthreads();
    COPPICE_UNROLL
    for (int i = 0; i < kBlocksAtOnce; ++i) {
      if (adds && first + i < p.blocks) result = add_terms<Block>(result, terms[place][i][row], own_inputs[first + i]);
    }
    __syncthreads();
  }
  const int output = blockIdx.x * kTileRows + row;
  const bool stores = adds && output < job.outputs;
  if (kHasTileHeader<Block>) result *= reinterpret_cast<const TileHeader*>(tile)->row_scales[row];
  result +=
      stores && job.biases[side] != 0 ? reinterpret_cast<const float*>(company.weights + job.biases[side])[output] : 0;
  if (job.gated) {
    if (adds) terms[place][0][row].x = result;
    __syncthreads();
    if (adds)
      result =
          exact_gated_value<OneFloat>(job.activation, all_terms[0][place][0][row].x, all_terms[1][place][0][row].x);
  }
  if (stores && side == 0) job.out[static_cast<size_t>(company.out_row(place)) * job.outputs + output] = result;
}

}  // namespace

Operand prepare_exact_inputs(Context& context, const Input& input, const MatrixLayout& layout, Products& products) {
  products.blocks = layout.blocks();
  products.input_rows = input.rows;
  auto* out = reinterpret_cast<ExactInput*>(
      context.scratch(Scratch::kInputs, sizeof(ExactInput) * input.rows * products.blocks));
  context.queue().launch(quantize_kernel, dim3(input.rows, ceil_div(products.blocks, kBlocksAtOnce)),
                         kBlocksAtOnce * kBlockWords,
                         {input.values.address, out, layout.rotation.value_or(0), layout.cols, products.blocks,
                          layout.rotation.has_value(), code_traits(layout.encoding).fills_bytes()});
  return {reinterpret_cast<uint4*>(out), nullptr};
}

void multiply_groups_exactly(Context& context, const Products& products, int groups) {
  const Job& job = products.jobs[0];
  const auto kernel =
      visit_block_type(job.encoding, []<class Block>(BlockType<Block>) { return &exact_kernel<Block>; });
  context.queue().launch(kernel, dim3(ceil_div(job.outputs, kTileRows), groups), dim3(kExactThreads, job.gated ? 2 : 1),
                         products);
}

}  // namespace coppice::cuda
