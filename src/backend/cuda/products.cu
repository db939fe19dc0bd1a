#include "backend/cuda/codecs.cuh"
#include "backend/cuda/products.cuh"

// Both kernels cut the columns into the same slices, sum each slice with the same chain of mma, and add the slices in
// order. So a row's result is the same in either, whatever its company.
namespace coppice::cuda {
namespace {

constexpr int kSlices = 8;
constexpr int kProductThreads = kSlices * kWarp;
constexpr int kMmaRows = 8;  // Input rows in one mma.

// The input rows that a thread block takes, and the weights that it applies.
struct Company {
  const std::byte* weights = nullptr;
  const int* members = nullptr;
  int first = 0;
  int count = 0;

  __device__ Company(const Products& p, int group, int size) {
    if (p.routes == nullptr) {
      first = group * size;
      count = min(size, p.input_rows - first);
      return;
    }
    const RouteGroup routes = p.groups != nullptr ? p.groups[group] : RouteGroup{p.routes[group].expert, 1};
    if (routes.count > 0) weights = expert_start(p.experts, routes.expert);
    if (p.groups != nullptr) members = p.members + group * size;
    first = group;
    count = weights != nullptr ? routes.count : 0;
  }

  // Places beyond the last repeat it.
  __device__ int out_row(int place) const {
    place = min(place, count - 1);
    return members != nullptr ? members[place] : first + place;
  }
  __device__ int in_row(const Products& p, int place) const {
    return p.routes_per_input > 1 ? out_row(place) / p.routes_per_input : out_row(place);
  }
};

__device__ const Job& job_of(const Products& p, int block) {
  int index = 0;
  COPPICE_UNROLL
  for (int i = 1; i < kMostJobs; ++i) index += i < p.job_count && block >= p.jobs[i].first_block ? 1 : 0;
  return p.jobs[index];
}

__device__ int tile_index(const Job& job, int pair, int side) { return job.gated ? pair : 2 * pair + side; }

// Tiles beyond the last repeat it.
__device__ const std::byte* tile_start(const Job& job, const std::byte* weights, int pair, int side) {
  const int index = min(tile_index(job, pair, side), (job.outputs - 1) / kTileRows);
  return weights + job.tiles[side] + index * job.tile_bytes;
}

__device__ float activate(Activation activation, float x) {
  return x * sigmoid(activation == Activation::kSilu ? x : 1.5957691216057308F * (x + 0.044715F * x * x * x));
}

// Turns the sums of one input row with the same row of each tile of a pair into results.
struct Ending {
  float* out[2];  // Null beyond the matrix.
  float factors[2];
  float biases[2];
  float earlier[2];
  float input_scale;

  __device__ void fetch(const Products& p, const Job& job, const Company& company, int pair, int tile_row, int place) {
    float* row = job.out + static_cast<size_t>(company.out_row(place)) * job.outputs;
    input_scale = job.input.scales[company.in_row(p, place)];
    COPPICE_UNROLL
    for (int side = 0; side < 2; ++side) {
      const int output = tile_index(job, pair, side) * kTileRows + tile_row;
      const bool is_inside = output < job.outputs && place < company.count;
      const auto* header = reinterpret_cast<const Q4Header*>(tile_start(job, company.weights, pair, side));
      out[side] = is_inside ? row + output : nullptr;
      factors[side] = job.encoding == Encoding::kQ4 ? header->row_scales[tile_row] : 1 / Q4Codec::kUnit;
      biases[side] = is_inside && job.biases[side] != nullptr ? job.biases[side][output] : 0;
      earlier[side] = is_inside && job.accumulate ? row[output] : 0;
    }
  }

  __device__ void store(const Job& job, float first_sum, float second_sum) const {
    const float values[] = {first_sum * (factors[0] * Q4Codec::kUnit) * input_scale + biases[0],
                            second_sum * (factors[1] * Q4Codec::kUnit) * input_scale + biases[1]};
    if (job.gated) {
      if (out[0] != nullptr) *out[0] = activate(job.activation, values[0]) * values[1];
      return;
    }
    COPPICE_UNROLL
    for (int side = 0; side < 2; ++side) {
      float value = values[side] * job.scale;
      if (job.cap != 0) value = job.cap * tanhf(__fdividef(value, job.cap));
      if (out[side] != nullptr) *out[side] = earlier[side] + value;
    }
  }
};

// Called by a whole warp.
__device__ void prefetch_weights(const std::byte* start, int bytes) {
#if __CUDA_ARCH__ >= 900
  if (lane_index() == 0 && bytes > 0) asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start), "r"(bytes));
#else
  for (int at = lane_index() * 128; at < bytes; at += kWarp * 128) prefetch(start + at);
#endif
}

// One warp's sums over the blocks from `first` to `end`. Each stage is loaded again as soon as it has been used.
template <int Stages, class Codec, int Tiles, int Batches>
__device__ __forceinline__ void sum_slice(Codec codec, const std::byte* const (&tiles)[Tiles], const uint4* inputs,
                                          const int (&places)[Batches], int plane, int first, int end,
                                          float (&sums)[Tiles][Batches][4]) {
  typename Codec::Raw weights[Stages][Tiles];
  uint4 values[Stages][2][Batches];
  const auto load = [&](int stage, int block) {
    COPPICE_UNROLL
    for (int i = 0; i < Tiles; ++i) weights[stage][i] = codec.load(tiles[i], block);
    COPPICE_UNROLL
    for (int i = 0; i < 2 * Batches; ++i) {
      values[stage][i / Batches][i % Batches] = inputs[(block * Codec::kPlanes + i / Batches) * plane + places[i % Batches]];
    }
  };
  COPPICE_UNROLL
  for (int stage = 0; stage < Stages; ++stage) {
    if (first + stage < end) load(stage, first + stage);
  }
#pragma unroll 1
  for (int base = first; base < end; base += Stages) {
    COPPICE_UNROLL
    for (int stage = 0; stage < Stages; ++stage) {
      const int block = base + stage;
      if (block >= end) break;
      COPPICE_UNROLL
      for (int half = 0; half < 2; ++half) {
        COPPICE_UNROLL
        for (int i = 0; i < Tiles; ++i) {
          const RowPair rows = Codec::unpack(weights[stage][i], half);
          COPPICE_UNROLL
          for (int batch = 0; batch < Batches; ++batch) {
            mma(sums[i][batch], rows.even, rows.odd, values[stage][half][batch]);
            if (Codec::kPlanes == 2) continue;
            mma(sums[i][batch], rows.even, rows.odd, inputs[(block * 4 + 2 + half) * plane + places[batch]]);
          }
        }
      }
      if (block + Stages < end) load(stage, block + Stages);
    }
  }
}

constexpr int kPartialStride = kTileRows + 4;  // Spreads a warp's stores over the banks.

// A thread block takes one pair of tiles and up to 8 * Batches rows, and each of its warps a slice.
template <int Batches, int Stages, int Residents>
__global__ void __launch_bounds__(kProductThreads, Residents) narrow_kernel(const __grid_constant__ Products p) {
  constexpr int kRows = Batches * kMmaRows;
  __shared__ float partials[kSlices][2][kRows][kPartialStride];
  const Job& job = job_of(p, blockIdx.x);
  const int pair = blockIdx.x - job.first_block;
  const int slice_blocks = (p.blocks + kSlices - 1) / kSlices;
  const int first = min(warp_index() * slice_blocks, p.blocks);
  const int end = min(first + slice_blocks, p.blocks);
  const auto prefetch_slice = [&](const std::byte* weights) {
    const int header = job.encoding == Encoding::kQ4 ? sizeof(Q4Header) : 0;
    const int block_bytes = (static_cast<int>(job.tile_bytes) - header) / p.blocks;
    const int start = first == 0 ? 0 : header + first * block_bytes;
    for (int side = 0; side < 2; ++side) {
      prefetch_weights(tile_start(job, weights, pair, side) + start, min(header + end * block_bytes - start, p.prefetch_bytes));
    }
  };
  // The memory works on these while earlier kernels are still running.
  if (p.routes == nullptr && blockIdx.y == 0) prefetch_slice(nullptr);
  await_earlier_kernels();
  const Company company(p, blockIdx.y, kRows);
  if (company.count == 0) return;
  if (p.routes != nullptr) prefetch_slice(company.weights);

  const std::byte* const tiles[] = {tile_start(job, company.weights, pair, 0), tile_start(job, company.weights, pair, 1)};
  int places[Batches];
  COPPICE_UNROLL
  for (int batch = 0; batch < Batches; ++batch) {
    places[batch] = company.in_row(p, batch * kMmaRows + lane_index() / 4) * 4 + lane_index() % 4;
  }
  float sums[2][Batches][4] = {};
  with_codec(job.encoding, [&]<class Codec>(Codec codec) {
    sum_slice<std::is_same_v<Codec, Q4Codec> ? Stages : 1>(codec, tiles, job.input.values, places, p.input_rows * 4,
                                                           first, end, sums);
  });

  constexpr int kRowsAtOnce = kProductThreads / kTileRows;
  constexpr int kRounds = (kRows + kRowsAtOnce - 1) / kRowsAtOnce;
  const int tile_row = threadIdx.x % kTileRows;
  Ending endings[kRounds];
  COPPICE_UNROLL
  for (int round = 0; round < kRounds; ++round) {
    const int place = round * kRowsAtOnce + threadIdx.x / kTileRows;
    if (place < company.count) endings[round].fetch(p, job, company, pair, tile_row, place);
  }
  COPPICE_UNROLL
  for (int i = 0; i < 4 * Batches; ++i) {
    const auto& own = sums[i % 2][i / 4];
    const int odd = i / 2 % 2;
    float* row = partials[warp_index()][i % 2][i / 4 * kMmaRows + lane_index() % 4 * 2 + odd];
    *reinterpret_cast<float2*>(row + lane_index() / 4 * 2) = {own[odd], own[2 + odd]};
  }
  __syncthreads();
  COPPICE_UNROLL
  for (int round = 0; round < kRounds; ++round) {
    const int place = round * kRowsAtOnce + threadIdx.x / kTileRows;
    if (place >= company.count) break;
    float totals[2] = {};
    COPPICE_UNROLL
    for (int i = 0; i < 2 * kSlices; ++i) totals[i % 2] += partials[i / 2][i % 2][place][tile_row];
    endings[round].store(job, totals[0], totals[1]);
  }
}

constexpr int kWideBatches = kWideGroup / kMmaRows;
constexpr int kWidePairs = kProductThreads / kWarp;
constexpr int kWideStages = 3;
constexpr int kWidePlane = kWideGroup * 4;  // One uint4 for each thread.
constexpr int kWideStride = kWideGroup + 1;
constexpr size_t kWideSharedBytes = sizeof(float) * kWidePairs * 2 * kTileRows * kWideStride;
static_assert(kWidePlane == kProductThreads && kWideSharedBytes >= sizeof(uint4) * kWideStages * 4 * kWidePlane);

template <class Codec>
__device__ __forceinline__ void sum_all_slices(Codec codec, const std::byte* const (&tiles)[2], const uint4* own_input,
                                               size_t plane, int blocks, size_t tile_bytes, uint4* staged,
                                               float (&totals)[2][kWideBatches][4]) {
  const auto stage_of = [&](int block) { return staged + block % kWideStages * Codec::kPlanes * kWidePlane; };
  const auto fetch = [&](int block) {
    COPPICE_UNROLL
    for (int i = 0; i < Codec::kPlanes && block < blocks; ++i) {
      const auto to = static_cast<uint32_t>(__cvta_generic_to_shared(stage_of(block) + i * kWidePlane + threadIdx.x));
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(own_input + (block * Codec::kPlanes + i) * plane)
                   : "memory");
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
  };
  for (int block = 0; block < kWideStages - 1; ++block) fetch(block);
  typename Codec::Raw next[] = {codec.load(tiles[0], 0), codec.load(tiles[1], 0)};
  const int slice_blocks = (blocks + kSlices - 1) / kSlices;
  const int block_bytes = static_cast<int>(tile_bytes) / blocks;
  const std::byte* own_tile = lane_index() < 16 ? tiles[0] : tiles[1];
#pragma unroll 1
  for (int first = 0; first < blocks; first += slice_blocks) {
    float sums[2][kWideBatches][4] = {};
#pragma unroll 1
    for (int block = first; block < min(first + slice_blocks, blocks); ++block) {
      const typename Codec::Raw weights[] = {next[0], next[1]};
      COPPICE_UNROLL
      for (int i = 0; i < 2; ++i) next[i] = codec.load(tiles[i], min(block + 1, blocks - 1));
      if (const int at = lane_index() % 16 * 128; at < block_bytes && block + 6 < blocks) {
        prefetch(own_tile + (block + 4) * block_bytes + at);
      }
      asm volatile("cp.async.wait_group %0;" ::"n"(kWideStages - 2) : "memory");
      __syncthreads();
      fetch(block + kWideStages - 1);
      const uint4* inputs = stage_of(block) + lane_index();
      COPPICE_UNROLL
      for (int half = 0; half < 2; ++half) {
        const RowPair rows[] = {Codec::unpack(weights[0], half), Codec::unpack(weights[1], half)};
        COPPICE_UNROLL
        for (int part = half; part < Codec::kPlanes; part += 2) {
          COPPICE_UNROLL
          for (int batch = 0; batch < kWideBatches; ++batch) {
            const uint4 values = inputs[part * kWidePlane + batch * kWarp];
            mma(sums[0][batch], rows[0].even, rows[0].odd, values);
            mma(sums[1][batch], rows[1].even, rows[1].odd, values);
          }
        }
      }
    }
    COPPICE_UNROLL
    for (int i = 0; i < 8 * kWideBatches; ++i) totals[i % 2][i / 8][i / 2 % 4] += sums[i % 2][i / 8][i / 2 % 4];
  }
}

// A thread block takes 64 rows, which it passes through shared memory, and each of its warps a pair of tiles.
__global__ void __launch_bounds__(kProductThreads, 1) wide_kernel(const __grid_constant__ Products p) {
  extern __shared__ uint4 wide_memory[];
  const Job& job = job_of(p, blockIdx.y);
  const int pair = (blockIdx.y - job.first_block) * kWidePairs + warp_index();
  await_earlier_kernels();
  const Company company(p, blockIdx.x, kWideGroup);
  if (company.count == 0) return;

  const std::byte* const tiles[] = {tile_start(job, company.weights, pair, 0), tile_start(job, company.weights, pair, 1)};
  const uint4* own_input = job.input.values + company.in_row(p, threadIdx.x / 4) * 4 + threadIdx.x % 4;
  float totals[2][kWideBatches][4] = {};
  with_codec(job.encoding, [&](auto codec) {
    sum_all_slices(codec, tiles, own_input, p.input_rows * 4, p.blocks, job.tile_bytes, wide_memory, totals);
  });

  // Through shared memory, so that neighbouring lanes store neighbouring outputs.
  __syncthreads();
  auto* results = reinterpret_cast<float(*)[2][kTileRows][kWideStride]>(wide_memory)[warp_index()];
  COPPICE_UNROLL
  for (int i = 0; i < 8 * kWideBatches; ++i) {
    const int item = i / 2 % 4;
    results[i % 2][lane_index() / 4 * 2 + item / 2][i / 8 * kMmaRows + lane_index() % 4 * 2 + item % 2] =
        totals[i % 2][i / 8][item];
  }
  __syncwarp();
  constexpr int kAtOnce = 8;
  const int tile_row = lane_index() % kTileRows;
#pragma unroll 1
  for (int first = lane_index() / kTileRows; first < company.count; first += 2 * kAtOnce) {
    Ending endings[kAtOnce];
    COPPICE_UNROLL
    for (int i = 0; i < kAtOnce; ++i) endings[i].fetch(p, job, company, pair, tile_row, first + 2 * i);
    COPPICE_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      endings[i].store(job, results[0][tile_row][first + 2 * i], results[1][tile_row][first + 2 * i]);
    }
  }
}

// Shares thread blocks out among the jobs, and returns how many it takes.
int share_out(Products& products, int pairs_per_block) {
  int count = 0;
  for (Job& job : std::span(products.jobs, products.job_count)) {
    job.first_block = count;
    count += ceil_div(job.outputs, pairs_per_block * kTileRows * (job.gated ? 1 : 2));
  }
  return count;
}

void launch_narrow(Queue& queue, Products& products, int rows, int groups) {
  static const int prefetch_bytes = tune("PREFETCH", 16 << 10), variant = tune("NARROW", 0);  // TUNE
  products.prefetch_bytes = prefetch_bytes;
  const dim3 grid(share_out(products, 1), groups);
  auto kernel = rows <= 8 ? narrow_kernel<1, 2, 3> : rows <= 16 ? narrow_kernel<2, 2, 2> : narrow_kernel<4, 1, 2>;
  if (variant == 1) kernel = rows <= 8 ? narrow_kernel<1, 4, 2> : rows <= 16 ? narrow_kernel<2, 1, 3> : narrow_kernel<4, 2, 1>;  // TUNE
  if (variant == 2 && rows <= 8) kernel = narrow_kernel<1, 1, 4>;  // TUNE
  queue.launch(kernel, grid, kProductThreads, products);
}

void launch_wide(Queue& queue, Products& products, int groups) {
  const dim3 grid(groups, share_out(products, kWidePairs));
  queue.launch(wide_kernel, grid, kProductThreads, products, kWideSharedBytes);
}

Products dense_products(const Input& input, const MatrixLayout& layout, int jobs) {
  Products products{};
  products.job_count = jobs;
  products.blocks = layout.blocks();
  products.input_rows = input.rows;
  return products;
}

}  // namespace

Job plain_job(const MatrixLayout& layout, uintptr_t tiles, Operand input, float* out) {
  return {{tiles, tiles}, {}, input, out, layout.tile_bytes(), layout.rows, 0, 1, 0, 0, layout.encoding, false, {}, false};
}

void multiply(Context& context, Products products) {
  constexpr int kMostNarrowRows = 32;
  const int rows = products.input_rows;
  const int wide_groups = ceil_div(rows, kWideGroup);
  if (rows > kMostNarrowRows && 2 * wide_groups * share_out(products, kWidePairs) >= context.multiprocessors()) {
    return launch_wide(context.queue(), products, wide_groups);
  }
  launch_narrow(context.queue(), products, rows, ceil_div(rows, kMostNarrowRows));
}

void multiply_groups(Context& context, Products products, int groups) {
  if (products.group_size == kWideGroup) return launch_wide(context.queue(), products, groups);
  launch_narrow(context.queue(), products, kNarrowGroup, groups);
}

void project(Context& context, const Input& input, std::span<const Projection> projections) {
  for (size_t first = 0; first < projections.size(); first += kMostJobs) {
    const auto some = projections.subspan(first, std::min<size_t>(kMostJobs, projections.size() - first));
    const MatrixLayout* layouts[kMostJobs] = {};
    for (size_t i = 0; i < some.size(); ++i) layouts[i] = &some[i].matrix->layout;
    Operand operands[kMostJobs] = {};
    prepare_inputs(context, input, {layouts, some.size()}, operands);
    Products products = dense_products(input, *layouts[0], static_cast<int>(some.size()));
    for (size_t i = 0; i < some.size(); ++i) {
      // The last come first: they tend to be small matrices in wide encodings, whose thread blocks take longest.
      Job& job = products.jobs[some.size() - 1 - i];
      const Matrix& matrix = *some[i].matrix;
      job = plain_job(matrix.layout, reinterpret_cast<uintptr_t>(matrix.tiles.address), operands[i], some[i].out.address);
      job.biases[0] = job.biases[1] = matrix.bias.address;
      job.scale = some[i].scale;
      job.cap = some[i].cap;
      job.accumulate = some[i].accumulate;
    }
    multiply(context, products);
  }
}

void project_gated(Context& context, const Input& input, const Matrix& gate, const Matrix& up, Activation activation,
                   float* out) {
  const MatrixLayout* layout = &gate.layout;
  Operand operand{};
  prepare_inputs(context, input, {&layout, 1}, &operand);
  Products products = dense_products(input, *layout, 1);
  Job& job = products.jobs[0] = plain_job(*layout, reinterpret_cast<uintptr_t>(gate.tiles.address), operand, out);
  job.tiles[1] = reinterpret_cast<uintptr_t>(up.tiles.address);
  job.biases[0] = gate.bias.address;
  job.biases[1] = up.bias.address;
  job.gated = true;
  job.activation = activation;
  multiply(context, products);
}

}  // namespace coppice::cuda
