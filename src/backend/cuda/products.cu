#include "backend/cuda/codecs.cuh"
#include "backend/cuda/products.cuh"

// Both kernels cut the columns into the same slices, sum each slice with the same chain of mma, and add the slices in
// order. So a row's result is the same in either, whatever its company.
namespace coppice::cuda {
namespace {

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

// Where the blocks of a warp's tiles start, for the lanes that copy each.
template <int Tiles>
__device__ const std::byte* lane_blocks(const Job& job, const std::byte* weights, int first_pair) {
  const int tile = lane_index() / (kWarp / Tiles);
  return tile_start(job, weights, first_pair + tile / 2, tile % 2) + (job.encoding == Encoding::kQ4 ? sizeof(Q4Header) : 0);
}

__device__ float activate(Activation activation, float x) {
  return x * sigmoid(activation == Activation::kSilu ? x : 1.5957691216057308F * (x + 0.044715F * x * x * x));
}

// What turns a thread block's sums into results. It is gathered in shared memory while they are being made.
template <int Pairs, int Rows>
struct Endings {
  float factors[Pairs][2][kTileRows];
  float biases[Pairs][2][kTileRows];
  float slice_scales[kSlices][Rows];
  float row_scales[Rows];
  int out_rows[Rows];

  __device__ void note_outputs(const Job& job, const std::byte* weights, int first_pair) {
    if (warp_index() >= Pairs) return;
    const int side = lane_index() / kTileRows;
    const int row = lane_index() % kTileRows;
    const int output = tile_index(job, first_pair + warp_index(), side) * kTileRows + row;
    const auto* header = reinterpret_cast<const Q4Header*>(tile_start(job, weights, first_pair + warp_index(), side));
    const float* bias = job.biases[side];
    factors[warp_index()][side][row] = job.encoding == Encoding::kQ4 ? header->row_scales[row] * Q4Codec::kUnit : 1;
    biases[warp_index()][side][row] = bias != nullptr && output < job.outputs ? bias[output] : 0;
  }

  __device__ void note_inputs(const Products& p, const Job& job, const Company& company) {
    COPPICE_UNROLL
    for (int i = kProductThreads - 1 - threadIdx.x; i < Rows * kSlices; i += kProductThreads) {
      const int place = i / kSlices;
      const SliceNote note = job.input.slices[company.in_row(p, place) * kSlices + i % kSlices];
      slice_scales[i % kSlices][place] = note.scale;
      const float squares = lane_sum<kSlices>(note.squares);
      if (i % kSlices != 0) continue;
      row_scales[place] = p.normed_cols > 0 ? rsqrtf(__fdividef(squares, p.normed_cols) + p.epsilon) : 1;
      out_rows[place] = company.out_row(place);
    }
  }

  // Takes the sums of one input row with the same row of each tile of a pair.
  __device__ void store(const Job& job, int first_pair, int pair, int row, int place, const float (&sums)[2]) const {
    float* out = job.out + static_cast<size_t>(out_rows[place]) * job.outputs;
    const auto value = [&](int side) { return sums[side] * factors[pair][side][row] * row_scales[place] + biases[pair][side][row]; };
    const int output = tile_index(job, first_pair + pair, 0) * kTileRows + row;
    if (job.gated) {
      if (output < job.outputs) out[output] = activate(job.activation, value(0)) * value(1);
      return;
    }
    COPPICE_UNROLL
    for (int side = 0; side < 2; ++side) {
      if (output + side * kTileRows >= job.outputs) return;
      float result = value(side) * job.scale;
      if (job.cap != 0) result = job.cap * tanhf(__fdividef(result, job.cap));
      // Nothing else adds to it, but this way the thread need not wait to read it.
      if (job.accumulate) atomicAdd(out + output + side * kTileRows, result);
      if (!job.accumulate) out[output + side * kTileRows] = result;
    }
  }
};

// Called by that many lanes.
template <int Lanes>
__device__ void prefetch_weights(const std::byte* start, int bytes) {
#if __CUDA_ARCH__ >= 900
  if (lane_index() % Lanes == 0 && bytes > 0) asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start), "r"(bytes));
#else
  for (int at = lane_index() % Lanes * 128; at < bytes; at += Lanes * 128) prefetch(start + at);
#endif
}

constexpr int kPartialStride = kTileRows + 4;  // Spreads a warp's stores over the banks.

// A thread block takes some pairs of tiles and up to 8 * Batches rows, and each of its warps a slice.
template <int Pairs, int Batches, int RingBytes, int Residents>
__global__ void __launch_bounds__(kProductThreads, Residents) narrow_kernel(const __grid_constant__ Products p) {
  constexpr int kTiles = 2 * Pairs;
  constexpr int kRows = Batches * kMmaRows;
  using Partials = float[kTiles][kRows][kPartialStride];
  static_assert(sizeof(Partials) <= RingBytes);
  extern __shared__ uint4 rings[];
  __shared__ Endings<Pairs, kRows> endings;
  const auto ring_of = [&](int warp) { return reinterpret_cast<std::byte*>(rings) + warp * RingBytes; };
  const Job& job = job_of(p, blockIdx.x);
  const int first_pair = (blockIdx.x - job.first_block) * Pairs;
  const int slice = __shfl_sync(kAllLanes, warp_index(), 0);
  const int first = min(slice * p.slice_blocks, p.blocks);
  const int blocks = min(p.slice_blocks, p.blocks - first);
  // A dense matrix is on its way while earlier kernels are still running.
  if (p.routes != nullptr) await_earlier_kernels();
  const Company company(p, blockIdx.y, kRows);
  if (company.count == 0) return;

  float sums[kTiles][Batches][4] = {};
  with_codec(job.encoding, [&]<class Codec>(Codec codec) {
    using Ring = WeightRing<Codec, kTiles, RingBytes>;
    const std::byte* start = lane_blocks<kTiles>(job, company.weights, first_pair) + first * codec.bytes();
    Ring ring(codec, ring_of(slice), start, blocks);
#pragma unroll 1
    for (int stage = 0; stage < Ring::kStages; ++stage) {
      ring.fetch(stage);
      close_copies();
    }
    prefetch_weights<Ring::kTileLanes>(start + Ring::kStages * codec.bytes(),
                                       min((blocks - Ring::kStages) * codec.bytes(), p.prefetch_bytes));
    endings.note_outputs(job, company.weights, first_pair);
    const int plane = p.input_rows * 4;
    const uint4* inputs = job.input.values + min(first, p.blocks - 1) * Codec::kPlanes * plane;
    int places[Batches];
    COPPICE_UNROLL
    for (int batch = 0; batch < Batches; ++batch) {
      places[batch] = company.in_row(p, batch * kMmaRows + lane_index() / 4) * 4 + lane_index() % 4;
    }
    if (p.routes == nullptr) await_earlier_kernels();

    uint4 values[2][Batches];
    COPPICE_UNROLL
    for (int i = 0; i < 2 * Batches; ++i) values[i % 2][i / 2] = inputs[i % 2 * plane + places[i / 2]];
    endings.note_inputs(p, job, company);
#pragma unroll 1
    for (int block = 0, stage = 0; block < blocks; ++block, stage = stage + 1 == Ring::kStages ? 0 : stage + 1) {
      const uint4* next_inputs = inputs + (block + 1 < blocks ? Codec::kPlanes * plane : 0);
      uint4 next[2][Batches];
      const auto load_next = [&](int half) {
        COPPICE_UNROLL
        for (int batch = 0; batch < Batches; ++batch) next[half][batch] = next_inputs[half * plane + places[batch]];
      };
      // With registers to spare, inputs are loaded a whole block ahead; otherwise as each half is done with.
      constexpr bool kLoadsEarly = Batches * Residents <= 4;
      if (kLoadsEarly) load_next(0), load_next(1);
      await_copies<Ring::kStages - 1>();
      __syncwarp();
      COPPICE_UNROLL
      for (int half = 0; half < 2; ++half) {
        COPPICE_UNROLL
        for (int tile = 0; tile < kTiles; ++tile) {
          const RowPair rows = ring.unpack(stage, tile, half);
          COPPICE_UNROLL
          for (int batch = 0; batch < Batches; ++batch) {
            mma(sums[tile][batch], rows.even, rows.odd, values[half][batch]);
            if (Codec::kPlanes == 4) mma(sums[tile][batch], rows.even, rows.odd, inputs[(2 + half) * plane + places[batch]]);
          }
        }
        if (!kLoadsEarly) load_next(half);
      }
      __syncwarp();
      ring.fetch(stage);
      close_copies();
      inputs = next_inputs;
      COPPICE_UNROLL
      for (int i = 0; i < 2 * Batches; ++i) values[i % 2][i / 2] = next[i % 2][i / 2];
    }
  });

  Partials& own = *reinterpret_cast<Partials*>(ring_of(slice));
  COPPICE_UNROLL
  for (int i = 0; i < kTiles * Batches * 2; ++i) {
    const auto& four = sums[i / 2 / Batches][i / 2 % Batches];
    float* row = own[i / 2 / Batches][i / 2 % Batches * kMmaRows + lane_index() % 4 * 2 + i % 2];
    *reinterpret_cast<float2*>(row + lane_index() / 4 * 2) = {four[i % 2], four[2 + i % 2]};
  }
  __syncthreads();
  const int row = threadIdx.x % kTileRows;
  const int pair = threadIdx.x / kTileRows % Pairs;
#pragma unroll 1
  for (int place = threadIdx.x / (kTileRows * Pairs); place < company.count; place += kProductThreads / (kTileRows * Pairs)) {
    float totals[2] = {};
    COPPICE_UNROLL
    for (int i = 0; i < 2 * kSlices; ++i) {
      const float sum = (*reinterpret_cast<const Partials*>(ring_of(i / 2)))[2 * pair + i % 2][place][row];
      totals[i % 2] = fmaf(sum, endings.slice_scales[i / 2][place], totals[i % 2]);
    }
    endings.store(job, first_pair, pair, row, place, totals);
  }
}

constexpr int kWideBatches = kWideGroup / kMmaRows;
constexpr int kWidePairs = kProductThreads / kWarp;
constexpr int kWidePlane = kWideGroup * 4;  // One uint4 for each thread.
constexpr int kWideStride = kWideGroup + 1;
constexpr int kWideRingBytes = 2 * 2 * sizeof(F16Block);
constexpr int kWideInputBytes = 8 * kWidePlane * sizeof(uint4);
constexpr size_t kWideSharedBytes = kWideInputBytes + kWidePairs * kWideRingBytes;
static_assert(kWidePlane == kProductThreads && kWideSharedBytes >= sizeof(float) * kWidePairs * kWarp * kWideStride);

// A thread block takes 64 rows, which its warps share, and each warp a pair of tiles.
__global__ void __launch_bounds__(kProductThreads, 1) wide_kernel(const __grid_constant__ Products p) {
  extern __shared__ uint4 staged[];
  __shared__ Endings<kWidePairs, kWideGroup> endings;
  const Job& job = job_of(p, blockIdx.y);
  const int first_pair = (blockIdx.y - job.first_block) * kWidePairs;
  await_earlier_kernels();
  const Company company(p, blockIdx.x, kWideGroup);
  if (company.count == 0) return;

  float totals[2][kWideBatches][4] = {};
  with_codec(job.encoding, [&]<class Codec>(Codec codec) {
    constexpr int kStages = Codec::kMostBytes * 8 <= kWideRingBytes ? 4 : Codec::kPlanes == 2 ? 3 : 2;
    WeightRing<Codec, 2, kWideRingBytes> ring(
        codec, reinterpret_cast<std::byte*>(staged) + kWideInputBytes + warp_index() * kWideRingBytes,
        lane_blocks<2>(job, company.weights, first_pair + warp_index()), p.blocks);
    static_assert(kStages <= decltype(ring)::kStages && kStages * Codec::kPlanes <= 8);
    const uint4* own_input = job.input.values + company.in_row(p, threadIdx.x / 4) * 4 + threadIdx.x % 4;
    const auto fetch = [&](int block) {
      const int stage = static_cast<unsigned>(block) % kStages;
      ring.fetch(stage);
      COPPICE_UNROLL
      for (int i = 0; i < Codec::kPlanes; ++i, own_input += p.input_rows * 4) {
        if (block < p.blocks) copy_async(shared_address(staged + (stage * Codec::kPlanes + i) * kWidePlane + threadIdx.x), own_input);
      }
      close_copies();
    };
#pragma unroll 1
    for (int block = 0; block < kStages - 1; ++block) fetch(block);
    endings.note_outputs(job, company.weights, first_pair);
    endings.note_inputs(p, job, company);
#pragma unroll 1
    for (int slice = 0, block = 0; block < p.blocks; ++slice) {
      float sums[2][kWideBatches][4] = {};
#pragma unroll 1
      for (const int end = min(block + p.slice_blocks, p.blocks); block < end; ++block) {
        await_copies<kStages - 2>();
        __syncthreads();
        fetch(block + kStages - 1);
        const int stage = static_cast<unsigned>(block) % kStages;
        const uint4* inputs = staged + stage * Codec::kPlanes * kWidePlane + lane_index();
        COPPICE_UNROLL
        for (int half = 0; half < 2; ++half) {
          const RowPair rows[] = {ring.unpack(stage, 0, half), ring.unpack(stage, 1, half)};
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
      for (int i = 0; i < 8 * kWideBatches; ++i) {
        float& total = totals[i / 4 % 2][i / 8][i % 4];
        total = fmaf(sums[i / 4 % 2][i / 8][i % 4], endings.slice_scales[slice][i / 8 * kMmaRows + lane_index() % 4 * 2 + i % 2], total);
      }
    }
  });

  // Through shared memory, so that neighbouring lanes store neighbouring outputs.
  __syncthreads();
  auto* results = reinterpret_cast<float(*)[2][kTileRows][kWideStride]>(staged)[warp_index()];
  COPPICE_UNROLL
  for (int i = 0; i < 8 * kWideBatches; ++i) {
    results[i / 4 % 2][lane_index() / 4 * 2 + i / 2 % 2][i / 8 * kMmaRows + lane_index() % 4 * 2 + i % 2] =
        totals[i / 4 % 2][i / 8][i % 4];
  }
  __syncwarp();
  const int row = lane_index() % kTileRows;
#pragma unroll 2
  for (int place = lane_index() / kTileRows; place < company.count; place += 2) {
    endings.store(job, first_pair, warp_index(), row, place, {results[0][row][place], results[1][row][place]});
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

template <int Pairs, int Batches, int RingBytes, int Residents>
void launch_narrow_as(Queue& queue, Products& products, int groups) {
  const dim3 grid(share_out(products, Pairs), groups);
  queue.launch(narrow_kernel<Pairs, Batches, RingBytes, Residents>, grid, kProductThreads, products, kSlices * RingBytes);
}

void launch_narrow(Context& context, Products& products, int rows, int groups) {
  static const int prefetch_bytes = tune("PREFETCH", 0), v = tune("NARROW", 0);  // TUNE
  products.prefetch_bytes = prefetch_bytes;
  Queue& queue = context.queue();
  const bool is_short = share_out(products, 1) * groups <= context.multiprocessors() && v != 2;
  if (is_short && rows <= 8) return launch_narrow_as<1, 1, 14464, 4>(queue, products, groups);
  if (is_short && rows <= 16) return launch_narrow_as<1, 2, 14464, 2>(queue, products, groups);
  if (is_short) return launch_narrow_as<1, 4, 14464, 1>(queue, products, groups);
  if (rows <= 8 && v == 1) return launch_narrow_as<1, 1, 6912, 4>(queue, products, groups);  // TUNE
  if (rows <= 8) return launch_narrow_as<1, 1, 4608, 4>(queue, products, groups);
  if (rows <= 16 && v == 1) return launch_narrow_as<1, 2, 9216, 2>(queue, products, groups);  // TUNE
  if (rows <= 16) return launch_narrow_as<1, 2, 4608, 3>(queue, products, groups);
  launch_narrow_as<1, 4, 9216, 2>(queue, products, groups);
}

void launch_wide(Queue& queue, Products& products, int groups) {
  const dim3 grid(groups, share_out(products, kWidePairs));
  queue.launch(wide_kernel, grid, kProductThreads, products, kWideSharedBytes);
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
  launch_narrow(context, products, rows, ceil_div(rows, kMostNarrowRows));
}

void multiply_groups(Context& context, Products products, int groups) {
  if (products.group_size == kWideGroup) return launch_wide(context.queue(), products, groups);
  launch_narrow(context, products, kNarrowGroup, groups);
}

void project(Context& context, const Input& input, std::span<const Projection> projections) {
  for (size_t first = 0; first < projections.size(); first += kMostJobs) {
    const auto some = projections.subspan(first, std::min<size_t>(kMostJobs, projections.size() - first));
    const MatrixLayout* layouts[kMostJobs] = {};
    for (size_t i = 0; i < some.size(); ++i) layouts[i] = &some[i].matrix->layout;
    Operand operands[kMostJobs] = {};
    Products products{};
    products.job_count = static_cast<int>(some.size());
    prepare_inputs(context, input, {layouts, some.size()}, operands, products);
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
  Products products{};
  products.job_count = 1;
  prepare_inputs(context, input, {&layout, 1}, &operand, products);
  Job& job = products.jobs[0] = plain_job(*layout, reinterpret_cast<uintptr_t>(gate.tiles.address), operand, out);
  job.tiles[1] = reinterpret_cast<uintptr_t>(up.tiles.address);
  job.biases[0] = gate.bias.address;
  job.biases[1] = up.bias.address;
  job.gated = true;
  job.activation = activation;
  multiply(context, products);
}

}  // namespace coppice::cuda
