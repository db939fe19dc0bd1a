#include "backend/cuda/codecs.cuh"
#include "backend/cuda/products.cuh"

namespace coppice::cuda {
namespace {

constexpr int kBlockLanes = kBlockCols / 4;  // A thread takes four columns.
constexpr int kMostInputThreads = 1024;

enum class Rounding : int { kNone, kInt8, kInt8ByPairs, kIntegers };

struct Form {
  const float* input_signs;
  uint64_t signs;
  int rotated;
  Rounding rounding;
  Operand operand;
};

struct Preparation {
  const float* values;
  const float* norm;
  int rows;
  int cols;
  int blocks;
  int slice_blocks;
  int swizzled_rows;
  int settles;  // As InputExtras says.
  Form forms[kMostJobs];
  Gating gating;  // If it has gates, the values have yet to go through it.
};

// Where a thread stores its eight bytes of a block, and how far on it stores what rounding to f16 left over.
struct OperandPlace {
  size_t first;
  int to_rest;
};

template <bool Swizzles>
__device__ OperandPlace operand_place(const Preparation& p, int parts, int row, int block, int quad) {
  if (!Swizzles)
    return {(static_cast<size_t>(2 * parts * block + quad / 8) * p.rows + row) * 8 + quad % 8, 16 * p.rows};
  const int group = p.swizzled_rows;
  const size_t line = (static_cast<size_t>(row & -group) * p.blocks + block * group) * parts + (row & (group - 1));
  return {line * 16 + ((quad / 8 * 4 + quad % 2 * 2 + quad / 2 % 2) ^ row % 8) * 2 + quad / 4 % 2, 16 * group};
}

// For a swizzled operand, a lane trades a word with the one that has the same terms of the next eight columns.
template <bool Swizzles>
__device__ uint2 operand_words(uint32_t even, uint32_t odd) {
  if (!Swizzles) return {even, odd};
  const bool is_second = (threadIdx.x & 2) != 0;
  const uint32_t other = __shfl_xor_sync(kAllLanes, is_second ? even : odd, 2);
  return is_second ? uint2{other, odd} : uint2{even, other};
}

// One thread block for each row, slice and form.
template <bool Swizzles>
__global__ void __launch_bounds__(kMostInputThreads) prepare_kernel(const __grid_constant__ Preparation p) {
  __shared__ uint32_t warp_peaks[kWarp];
  __shared__ float warp_squares[kWarp];
  const Form form = p.forms[blockIdx.y];
  const int row = blockIdx.x / kSlices;
  const int slice = blockIdx.x % kSlices;
  const int block = slice * p.slice_blocks + threadIdx.x / kBlockLanes;
  const bool is_inside = threadIdx.x / kBlockLanes < p.slice_blocks && block < p.blocks;
  const int quad = threadIdx.x % kBlockLanes;
  const int first = is_inside ? block * kBlockCols + 4 * quad : p.cols;
  float4 factors = p.norm != nullptr ? load_quad(p.norm, first, p.cols) : float4{1, 1, 1, 1};
  if (form.input_signs != nullptr) factors = times(factors, load_quad(form.input_signs, first, p.cols));
  if (form.rotated) factors = times(factors, rotation_factors(form.signs, 4 * quad));
  const OperandPlace place = operand_place<Swizzles>(p, form.rounding == Rounding::kNone ? 2 : 1, row, block, quad);
  uint2* out = reinterpret_cast<uint2*>(form.operand.values) + place.first;
  const Gating& gating = p.gating;
  const float4 weights = gating.gates != nullptr ? load_quad(gating.norm, 4 * lane_index(), kGatedRun) : float4{};
  await_earlier_kernels(p.settles);
  if (p.settles) let_next_kernel_start();

  const size_t row_start = static_cast<size_t>(row) * p.cols;
  float4 v = load_quad(p.values + row_start, first, p.cols);
  if (gating.gates != nullptr) {
    v = gating.gated(v, load_quad(gating.gates + row_start, first, p.cols), weights,
                     lane_sum(gating.add_squares(v, 0)));
    if (is_inside) *reinterpret_cast<float4*>(gating.values + row_start + first) = v;
  }
  const float squares = lane_sum((v.x * v.x + v.y * v.y) + (v.z * v.z + v.w * v.w));
  v = times(v, factors);
  if (form.rotated) v = hadamard(v);
  const float own_largest = form.rounding == Rounding::kInt8ByPairs
                                ? fmaxf(fabsf(v.x) + fabsf(v.y), fabsf(v.z) + fabsf(v.w))
                                : fmaxf(fmaxf(fabsf(v.x), fabsf(v.y)), fmaxf(fabsf(v.z), fabsf(v.w)));
  const uint32_t warp_peak = __reduce_max_sync(kAllLanes, __float_as_uint(own_largest));
  if (lane_index() == 0) warp_peaks[warp_index()] = warp_peak, warp_squares[warp_index()] = squares;
  uint32_t codes = 0;
  float step = 0;
  if (form.rounding != Rounding::kNone) {
    const float largest = fmaxf(lane_max<kBlockLanes>(own_largest), 1e-30F);
    const float inverse = __fdividef(127, largest);
    step = largest * (1.0F / 127);
    if (!Swizzles && form.rounding == Rounding::kIntegers) {
      for (const float value : {v.w, v.z, v.y, v.x}) codes = codes << 8 | (__float2int_rn(value * inverse) & 0xFF);
    }
    v = {rintf(v.x * inverse) * step, rintf(v.y * inverse) * step, rintf(v.z * inverse) * step,
         rintf(v.w * inverse) * step};
  }
  __syncthreads();
  const bool has_warp = lane_index() < blockDim.x / kWarp;
  const int peak_exponent = __reduce_max_sync(kAllLanes, has_warp ? warp_peaks[lane_index()] : 0) >> 23;
  const int exponent = min(max(peak_exponent, 40), 240) - 127 - 13;  // The peak goes just below 2^14.
  const float shrink = __uint_as_float((127 - exponent) << 23);
  const SplitPair even = split_pair(v.x * shrink, v.z * shrink);
  const SplitPair odd = split_pair(v.y * shrink, v.w * shrink);
  const uint2 high = operand_words<Swizzles>(even.high, odd.high);
  if (is_inside) {
    *out = !Swizzles && form.rounding == Rounding::kIntegers
               ? uint2{codes, __float_as_uint(step * shrink * (1 / ZeroPointGroup::kUnit))}
               : high;
  }
  if (form.rounding == Rounding::kNone) {
    const uint2 low = operand_words<Swizzles>(even.low, odd.low);
    if (is_inside) out[place.to_rest] = low;
  }
  if (warp_index() != 0) return;
  const float total = p.norm != nullptr ? lane_sum(has_warp ? warp_squares[lane_index()] : 0) : 0;
  if (threadIdx.x == 0) form.operand.slices[blockIdx.x] = {__uint_as_float((127 + exponent) << 23), total};
}

Form form_for(const Matrix& matrix, bool integer_q4) {
  const MatrixLayout& layout = matrix.layout;
  const Rounding rounding = layout.encoding == Encoding::kF16                ? Rounding::kNone
                            : integer_q4 && layout.encoding == Encoding::kQ4 ? Rounding::kIntegers
                            : code_traits(layout.encoding).fills_bytes()     ? Rounding::kInt8ByPairs
                                                                             : Rounding::kInt8;
  return {matrix.input_signs.address, layout.rotation.value_or(0), layout.rotation.has_value(), rounding, {}};
}

}  // namespace

void prepare_inputs(Context& context, const Input& input, std::span<const Matrix* const> matrices, Operand* operands,
                    Products& products, const InputExtras& extras) {
  const int cols = matrices[0]->layout.cols;
  static_assert(kLimits.columns <= kSlices * kMostInputThreads * 4);
  products.blocks = matrices[0]->layout.blocks();
  products.slice_blocks = ceil_div(products.blocks, kSlices);
  products.input_rows = input.rows;
  products.normed_cols = input.norm ? cols : 0;
  products.epsilon = input.epsilon;
  products.integer_q4 = context.card().integer_products;

  Preparation p{input.values.address,  input.norm.address,     input.rows,     cols, products.blocks,
                products.slice_blocks, products.swizzled_rows, extras.settles, {},   extras.gating};
  const size_t note_bytes = round_up<size_t>(input.rows * kSlices * sizeof(SliceNote), 256);
  int form_of[kMostJobs] = {};
  size_t offsets[kMostJobs + 1] = {};
  int count = 0;
  for (size_t i = 0; i < matrices.size(); ++i) {
    const Form form = form_for(*matrices[i], products.integer_q4);
    const auto is_same = [&](const Form& other) {
      return other.input_signs == form.input_signs && other.signs == form.signs && other.rotated == form.rotated &&
             other.rounding == form.rounding;
    };
    while (form_of[i] < count && !is_same(p.forms[form_of[i]])) ++form_of[i];
    if (form_of[i] < count) continue;
    const size_t row_bytes = sizeof(__half) * p.blocks * kBlockCols * (form.rounding == Rounding::kNone ? 2 : 1);
    offsets[count + 1] =
        offsets[count] + note_bytes + row_bytes * round_up(input.rows, std::max(products.swizzled_rows, 1));
    p.forms[count++] = form;
  }
  constexpr size_t kOverread = 32 * 4 * sizeof(uint4);  // A tree's products read on as if they had all of 32 rows.
  std::byte* memory = context.scratch(Scratch::kInputs, offsets[count] + kOverread);
  for (int i = 0; i < count; ++i) {
    p.forms[i].operand = {reinterpret_cast<uint4*>(memory + offsets[i] + note_bytes),
                          reinterpret_cast<SliceNote*>(memory + offsets[i])};
  }
  for (size_t i = 0; i < matrices.size(); ++i) operands[i] = p.forms[form_of[i]].operand;
  context.queue().launch(products.swizzled_rows > 0 ? prepare_kernel<true> : prepare_kernel<false>,
                         dim3(input.rows * kSlices, count), round_up(p.slice_blocks * kBlockLanes, kWarp), p);
}

}  // namespace coppice::cuda
