#include <algorithm>
#include <array>

#include "backend/cuda/product_parts.cuh"

// Products of matrices that have output signs. The usual kernels give the bare sums, and one more does the rest.
namespace coppice::cuda {
namespace {

constexpr int kRotatingThreads = 256;

struct BareSums {
  const float* values;  // [rows][outputs]
  const float* signs;
  const float* bias;
};

struct RotatedJob {
  BareSums sums;
  BareSums gates;  // Optional.
  float* out;
  int outputs;
  int accumulate;
  float scale;
  float cap;
};

struct OutputRotation {
  RotatedJob jobs[kMostJobs];
  int job_count;
  int activation;
};

// What a thread knows of its output before the sums are there.
struct OutputTerms {
  __device__ OutputTerms(const BareSums& sums, int output)
      : factor(sums.signs != nullptr ? sums.signs[output] * kHadamardScale : 0),
        bias(sums.bias != nullptr ? sums.bias[output] : 0) {}

  // Called by a whole warp.
  __device__ float result(float sum) const {
    COPPICE_UNROLL
    for (int step = 1; step < kGroupCols; step *= 2) sum = lane_butterfly(sum, step);
    return sum * factor + bias;
  }

  float factor;
  float bias;
};

// A warp for each row, job and group of outputs.
__global__ void rotate_outputs_kernel(const __grid_constant__ OutputRotation r) {
  const RotatedJob& job = r.jobs[blockIdx.z];
  const int output = blockIdx.y * kRotatingThreads + threadIdx.x;
  const OutputTerms own(job.sums, min(output, job.outputs - 1));
  const OutputTerms gate(job.gates, min(output, job.outputs - 1));
  await_earlier_kernels();
  if (output >= job.outputs) return;
  const size_t at = size_t{blockIdx.x} * job.outputs + output;
  float value = own.result(job.sums.values[at]) * job.scale;
  if (job.gates.values != nullptr) {
    value = gated_value(static_cast<Activation>(r.activation), gate.result(job.gates.values[at]), value);
  }
  if (job.cap != 0) value = job.cap * tanhf(__fdividef(value, job.cap));
  job.out[at] = job.accumulate != 0 ? job.out[at] + value : value;
}

void rotate_outputs(Queue& queue, const OutputRotation& rotation, int rows) {
  const int outputs = std::ranges::max(rotation.jobs, {}, &RotatedJob::outputs).outputs;
  queue.launch(rotate_outputs_kernel, dim3(rows, ceil_div(outputs, kRotatingThreads), rotation.job_count),
               kRotatingThreads, rotation);
}

Matrix bare(const Matrix& matrix) { return {matrix.layout, matrix.tiles, {}, matrix.input_signs}; }

BareSums bare_sums(const Matrix& matrix, DevicePtr<float> values) {
  return {values.address, matrix.output_signs.address, matrix.bias.address};
}

// Calls work(some of the input's rows, the first of them, room for `spare_cols` floats for each).
template <class Work>
void in_runs_of_rows(Context& context, const Input& input, size_t cols, size_t spare_cols, const Work& work) {
  const size_t groups = kMostBareSumBytes / (sizeof(float) * kWideGroup * std::max<size_t>(spare_cols, 1));
  const int step = std::min(input.rows, static_cast<int>(std::max<size_t>(groups, 1)) * kWideGroup);
  const DevicePtr<std::byte> spare{context.scratch(Scratch::kHidden, sizeof(float) * step * spare_cols)};
  for (int first = 0; first < input.rows; first += step) {
    work(Input{input.values + first * cols, std::min(step, input.rows - first), input.norm, input.epsilon},
         static_cast<size_t>(first), spare.as<float>());
  }
}

}  // namespace

void project_rotated(Context& context, const Input& input, std::span<const Projection> projections) {
  size_t spare_cols = 0;
  for (const Projection& projection : projections) {
    if (projection.matrix->output_signs && projection.accumulate) spare_cols += projection.matrix->layout.rows;
  }
  const auto work = [&](const Input& rows, size_t first, DevicePtr<float> spare) {
    std::array<Matrix, kMostJobs> matrices;
    std::array<Projection, kMostJobs> plain{};
    OutputRotation rotation{};
    for (size_t i = 0; i < projections.size(); ++i) {
      const Projection& asked = projections[i];
      const int outputs = asked.matrix->layout.rows;
      const DevicePtr<float> out = asked.out + first * outputs;
      plain[i] = asked;
      plain[i].out = out;
      if (!asked.matrix->output_signs) continue;
      const DevicePtr<float> sums = asked.accumulate ? spare : out;
      if (asked.accumulate) spare = spare + static_cast<size_t>(rows.rows) * outputs;
      matrices[i] = bare(*asked.matrix);
      plain[i] = {&matrices[i], sums};
      rotation.jobs[rotation.job_count++] = {
          bare_sums(*asked.matrix, sums), {}, out.address, outputs, asked.accumulate, asked.scale, asked.cap};
    }
    project(context, rows, std::span(plain).first(projections.size()));
    rotate_outputs(context.queue(), rotation, rows.rows);
  };
  in_runs_of_rows(context, input, projections.front().matrix->layout.cols, spare_cols, work);
}

void project_rotated_gated(Context& context, const Input& input, const Matrix& gate, const Matrix& up,
                           Activation activation, float* out) {
  const int outputs = up.layout.rows;
  const std::array matrices = {bare(gate), bare(up)};
  const auto work = [&](const Input& rows, size_t first, DevicePtr<float> gates) {
    const DevicePtr<float> ups{out + first * outputs};
    project(context, rows, std::array{Projection{&matrices[0], gates}, Projection{&matrices[1], ups}});
    const RotatedJob job{bare_sums(up, ups), bare_sums(gate, gates), ups.address, outputs, 0, 1, 0};
    rotate_outputs(context.queue(), {{job}, 1, static_cast<int>(activation)}, rows.rows);
  };
  in_runs_of_rows(context, input, up.layout.cols, outputs, work);
}

}  // namespace coppice::cuda
