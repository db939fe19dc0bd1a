#include "backend/cuda/products.cuh"

namespace coppice::cuda {
namespace {

constexpr int kRun = 8;  // Columns that a thread takes at a time.
constexpr int kMostInputThreads = 1024;

enum class Rounding : int { kNone, kInt8, kInt8ByPairs };

struct Form {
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
  float epsilon;
  Form forms[kMostJobs];
};

// Zeros beyond the row's end.
__device__ void load_run(const float* row, int first, int cols, float (&run)[kRun]) {
  if (first + kRun <= cols && reinterpret_cast<uintptr_t>(row) % sizeof(float4) == 0) {
    const float4 a = *reinterpret_cast<const float4*>(row + first);
    const float4 b = *reinterpret_cast<const float4*>(row + first + 4);
    run[0] = a.x, run[1] = a.y, run[2] = a.z, run[3] = a.w, run[4] = b.x, run[5] = b.y, run[6] = b.z, run[7] = b.w;
    return;
  }
  COPPICE_UNROLL
  for (int i = 0; i < kRun; ++i) run[i] = first + i < cols ? row[first + i] : 0;
}

__device__ void rotate_run(float (&run)[kRun], uint64_t signs) {
  const uint32_t own_signs = signs >> (threadIdx.x % 8 * kRun);
  COPPICE_UNROLL
  for (int i = 0; i < kRun; ++i) run[i] *= rotation_factor(own_signs, i);
  COPPICE_UNROLL
  for (int step = 1; step < kRun; step *= 2) {
    COPPICE_UNROLL
    for (int i = 0; i < kRun; ++i) {
      if ((i & step) != 0) continue;
      const float a = run[i];
      run[i] = a + run[i + step];
      run[i + step] = a - run[i + step];
    }
  }
  COPPICE_UNROLL
  for (int i = 0; i < kRun; ++i) run[i] = lane_butterfly(lane_butterfly(run[i], 1), 2);
}

__device__ void round_run(float (&run)[kRun], bool by_pairs) {
  float largest = 1e-30F;
  COPPICE_UNROLL
  for (int i = 0; i < kRun; i += 2) {
    const float a = fabsf(run[i]);
    const float b = fabsf(run[i + 1]);
    largest = fmaxf(largest, by_pairs ? a + b : fmaxf(a, b));
  }
  largest = lane_max<kBlockCols / kRun>(largest);
  const float inverse = 127 / largest;
  const float step = largest * (1.0F / 127);
  COPPICE_UNROLL
  for (int i = 0; i < kRun; ++i) run[i] = rintf(run[i] * inverse) * step;
}

// One thread block for each row and form.
__global__ void __launch_bounds__(kMostInputThreads) prepare_kernel(const __grid_constant__ Preparation p) {
  __shared__ float2 warp_results[kWarp];
  prefetch_floats(p.norm, p.cols);
  const Form form = p.forms[blockIdx.y];
  const float* row = p.values + size_t{blockIdx.x} * p.cols;
  await_earlier_kernels();

  float run[kRun];
  float norm[kRun];
  float squares = 0;
  float peak = 0;
  for (int first = threadIdx.x * kRun; first < p.cols; first += blockDim.x * kRun) {
    load_run(row, first, p.cols, run);
    if (p.norm != nullptr) load_run(p.norm, first, p.cols, norm);
    COPPICE_UNROLL
    for (int i = 0; i < kRun; ++i) {
      squares = fmaf(run[i], run[i], squares);
      peak = fmaxf(peak, fabsf(p.norm != nullptr ? run[i] * norm[i] : run[i]));
    }
  }
  const auto warp_peak = [](float value) { return __uint_as_float(__reduce_max_sync(kAllLanes, __float_as_uint(value))); };
  const float2 own{lane_sum(squares), warp_peak(peak)};
  if (lane_index() == 0) warp_results[warp_index()] = own;
  __syncthreads();
  const float2 other = lane_index() < blockDim.x / kWarp ? warp_results[lane_index()] : float2{};
  const float rms = p.norm != nullptr ? rms_scale(lane_sum(other.x), p.cols, p.epsilon) : 1;
  // The peak goes below 2^13, which leaves room for the rotation to gather 32 such values.
  const int exponent = min(max(static_cast<int>(__float_as_uint(warp_peak(other.y) * rms) >> 23), 40), 240) - 127 - 12;
  const float shrink = __uint_as_float((127 - exponent) << 23);
  if (threadIdx.x == 0) form.operand.scales[blockIdx.x] = __uint_as_float((127 + exponent) << 23);

  const int runs = p.blocks * (kBlockCols / kRun);
  for (int index = threadIdx.x; index - lane_index() < runs; index += blockDim.x) {
    load_run(row, index * kRun, p.cols, run);
    if (p.norm != nullptr) {
      load_run(p.norm, index * kRun, p.cols, norm);
      COPPICE_UNROLL
      for (int i = 0; i < kRun; ++i) run[i] = run[i] * rms * norm[i];
    }
    if (form.rotated) rotate_run(run, form.signs);
    if (form.rounding != Rounding::kNone) round_run(run, form.rounding == Rounding::kInt8ByPairs);
    if (index >= runs) continue;
    const auto pair = [&](int i) { return split_pair(run[i] * shrink, run[i + 2] * shrink); };
    const SplitPair pairs[] = {pair(0), pair(4), pair(1), pair(5)};
    const size_t plane = index / 8 * (form.rounding == Rounding::kNone ? 4 : 2) + index / 4 % 2;
    uint4* out = form.operand.values + (plane * p.rows + blockIdx.x) * 4 + index % 4;
    *out = {pairs[0].high, pairs[1].high, pairs[2].high, pairs[3].high};
    if (form.rounding == Rounding::kNone) out[8 * p.rows] = {pairs[0].low, pairs[1].low, pairs[2].low, pairs[3].low};
  }
}

Form form_for(const MatrixLayout& layout) {
  const Rounding rounding = layout.encoding == Encoding::kF16  ? Rounding::kNone
                            : layout.encoding == Encoding::kQ8 ? Rounding::kInt8ByPairs
                                                               : Rounding::kInt8;
  return {layout.rotation.value_or(0), layout.rotation.has_value(), rounding, {}};
}

}  // namespace

void prepare_inputs(Context& context, const Input& input, std::span<const MatrixLayout* const> layouts,
                    Operand* operands) {
  Preparation p{input.values.address, input.norm.address, input.rows, layouts[0]->cols,
                layouts[0]->blocks(), input.epsilon,      {}};
  const size_t scale_bytes = round_up<size_t>(input.rows * sizeof(float), 256);
  int form_of[kMostJobs] = {};
  size_t offsets[kMostJobs + 1] = {};
  int count = 0;
  for (size_t i = 0; i < layouts.size(); ++i) {
    const Form form = form_for(*layouts[i]);
    const auto is_same = [&](const Form& other) {
      return other.signs == form.signs && other.rotated == form.rotated && other.rounding == form.rounding;
    };
    while (form_of[i] < count && !is_same(p.forms[form_of[i]])) ++form_of[i];
    if (form_of[i] < count) continue;
    const size_t row_bytes = sizeof(__half) * p.blocks * kBlockCols * (form.rounding == Rounding::kNone ? 2 : 1);
    offsets[count + 1] = offsets[count] + scale_bytes + row_bytes * input.rows;
    p.forms[count++] = form;
  }
  std::byte* memory = context.scratch(Scratch::kInputs, offsets[count]);
  for (int i = 0; i < count; ++i) {
    p.forms[i].operand = {reinterpret_cast<uint4*>(memory + offsets[i] + scale_bytes),
                          reinterpret_cast<float*>(memory + offsets[i])};
  }
  for (size_t i = 0; i < layouts.size(); ++i) operands[i] = p.forms[form_of[i]].operand;
  const int runs = p.blocks * (kBlockCols / kRun);
  const int threads = round_up(ceil_div(runs, ceil_div(runs, kMostInputThreads)), kWarp);
  context.queue().launch(prepare_kernel, dim3(input.rows, count), threads, p);
}

}  // namespace coppice::cuda
