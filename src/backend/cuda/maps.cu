#include "backend/cuda/kernel.cuh"

namespace coppice::cuda {
namespace {

constexpr int kMapThreads = 256;

struct Mapping {
  const float* values;
  const float* scales;
  const float* shifts;
  const float* factors;
  float* out;
  int width;
  float epsilon;
  float low;
  float high;
  int curve;
  int unused;
};

__device__ float curved(Curve curve, float x) {
  if (curve == Curve::kGelu) return x * sigmoid(x * (1.59576912F + 0.0713548163F * x * x));
  return curve == Curve::kExactGelu ? x * normcdff(x) : x;
}

// One thread block for each row. A thread reads only the columns that it writes.
__global__ void __launch_bounds__(kMapThreads) map_kernel(const Mapping m) {
  __shared__ float warp_sums[2][kWarp];
  await_earlier_kernels();
  const size_t first = size_t{blockIdx.x} * m.width;
  const float* row = m.values + first;
  float mean = 0;
  float scale = 1;
  if (m.epsilon > 0) {
    for (int col = threadIdx.x; col < m.width; col += kMapThreads) mean += row[col];
    mean = lane_sum(of_warps(lane_sum(mean), warp_sums[0])) / m.width;
    float squares = 0;
    for (int col = threadIdx.x; col < m.width; col += kMapThreads)
      squares = fmaf(row[col] - mean, row[col] - mean, squares);
    scale = rms_scale(lane_sum(of_warps(lane_sum(squares), warp_sums[1])), m.width, m.epsilon);
  }
  for (int col = threadIdx.x; col < m.width; col += kMapThreads) {
    float value = (row[col] - mean) * scale;
    if (m.scales != nullptr) value = fmaf(value, m.scales[col], m.shifts[col]);
    value = curved(static_cast<Curve>(m.curve), value < m.low ? m.low : value > m.high ? m.high : value);
    m.out[first + col] = m.factors != nullptr ? value * m.factors[first + col] : value;
  }
}

}  // namespace

void map_rows(Queue& queue, const RowMap& map) {
  queue.launch(map_kernel, map.rows, kMapThreads,
               {map.values.address, map.scales.address, map.shifts.address, map.factors.address, map.out.address,
                map.width, map.epsilon, map.low, map.high, static_cast<int>(map.curve), 0});
}

}  // namespace coppice::cuda
