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
    if (p.groups != nullptr) members = p.members + group * p.group_size;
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

// Where the blocks of a pair's first tile start, and for the second half of a warp its second's.
__device__ const std::byte* lane_blocks(const Job& job, const std::byte* weights, int pair) {
  return tile_start(job, weights, pair, lane_index() / kTileLanes) +
         (job.encoding == Encoding::kQ4 ? sizeof(Q4Header) : 0);
}

// Adds half of the block in that stage. input(plane, batch) gives the lane's part of eight rows.
template <class Ring, class Inputs, int Batches>
__device__ __forceinline__ void multiply_half(const Ring& ring, int stage, int half, const Inputs& input,
                                              float (&sums)[2][Batches][4]) {
  const RowPair rows[] = {ring.unpack(stage, 0, half), ring.unpack(stage, 1, half)};
  COPPICE_UNROLL
  for (int plane = half; plane < Ring::kPlanes; plane += 2) {
    COPPICE_UNROLL
    for (int batch = 0; batch < Batches; ++batch) {
      const uint4 values = input(plane, batch);
      mma(sums[0][batch], rows[0].even, rows[0].odd, values);
      mma(sums[1][batch], rows[1].even, rows[1].odd, values);
    }
  }
}

__device__ float activate(Activation activation, float x) {
  return x * sigmoid(activation == Activation::kSilu ? x : 1.5957691216057308F * (x + 0.044715F * x * x * x));
}

// One row of each tile of a pair.
struct Outputs {
  int first = 0;
  float factors[2] = {};  // To be multiplied by Q4Codec::kUnit.
  float biases[2] = {};

  __device__ void read(const Job& job, const std::byte* weights, int pair) {
    const int row = threadIdx.x % kTileRows;
    first = tile_index(job, pair, 0) * kTileRows + row;
    COPPICE_UNROLL
    for (int side = 0; side < 2; ++side) {
      const int output = tile_index(job, pair, side) * kTileRows + row;
      const auto* header = reinterpret_cast<const Q4Header*>(tile_start(job, weights, pair, side));
      factors[side] = job.encoding == Encoding::kQ4 ? header->row_scales[row] : 1 / Q4Codec::kUnit;
      if (job.biases[side] != nullptr && output < job.outputs) biases[side] = job.biases[side][output];
    }
  }
};

// What turns a thread block's sums into results. It is gathered in shared memory while they are being made.
template <int Rows>
struct Endings {
  float slice_scales[kSlices][Rows];
  float row_scales[Rows];
  int out_rows[Rows];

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
  __device__ void store(const Job& job, const Outputs& outputs, int place, const float (&sums)[2]) const {
    float* out = job.out + static_cast<size_t>(out_rows[place]) * job.outputs;
    const auto value = [&](int side) {
      return sums[side] * (outputs.factors[side] * Q4Codec::kUnit) * row_scales[place] + outputs.biases[side];
    };
    const int output = outputs.first;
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

// Called by half a warp.
__device__ void prefetch_weights(const std::byte* start, int bytes) {
#if __CUDA_ARCH__ >= 900
  if (lane_index() % kTileLanes == 0 && bytes > 0)
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start), "r"(bytes));
#else
  for (int at = lane_index() % kTileLanes * 128; at < bytes; at += kTileLanes * 128) prefetch(start + at);
#endif
}

constexpr int kPartialStride = kTileRows + 4;  // Spreads a warp's stores over the banks.

// A thread block takes one pair of tiles and up to `Rows` rows, and each of its warps a slice. A single row passes
// through the rings along with the weights; more are loaded into registers, up to a block ahead.
template <int Rows, int RingBytes, int Residents>
__global__ void __launch_bounds__(kProductThreads, Residents) narrow_kernel(const __grid_constant__ Products p) {
  constexpr int kBatches = (Rows + kMmaRows - 1) / kMmaRows;
  using Partials = float[2][kBatches * kMmaRows][kPartialStride];
  static_assert(sizeof(Partials) <= RingBytes);
  extern __shared__ uint4 rings[];
  __shared__ Endings<kBatches * kMmaRows> endings;
  const auto ring_of = [&](int slice) { return reinterpret_cast<std::byte*>(rings) + slice * RingBytes; };
  const Job& job = job_of(p, blockIdx.x);
  const int pair = blockIdx.x - job.first_block;
  const int slice = __shfl_sync(kAllLanes, warp_index(), 0);
  const int first = min(slice * p.slice_blocks, p.blocks);
  const int blocks = min(p.slice_blocks, p.blocks - first);
  // A dense matrix is on its way while earlier kernels are still running.
  if (p.routes != nullptr) await_earlier_kernels();
  const Company company(p, blockIdx.y, Rows);
  if (company.count == 0) return;

  Outputs outputs;
  float sums[2][kBatches][4] = {};
  with_codec(job.encoding, [&]<class Codec>(Codec codec) {
    constexpr int kInputBytes = Rows == 1 ? Codec::kPlanes * 4 * sizeof(uint4) : 0;
    constexpr int kStageBytes = 2 * Codec::kMostBytes + kInputBytes;
    constexpr int kStages = RingBytes / kStageBytes;
    const std::byte* start = lane_blocks(job, company.weights, pair) + first * codec.bytes();
    WeightRing<Codec, kStageBytes> ring(codec, ring_of(slice), start, blocks);
#pragma unroll 1
    for (int stage = 0; stage < kStages; ++stage) {
      ring.fetch(stage);
      close_copies();
    }
    // A deep ring is better off without this: it takes the memory away from the kernels that are running.
    if (kStages < 4 || p.routes != nullptr)
      prefetch_weights(start + kStages * codec.bytes(), (blocks - kStages) * codec.bytes());
    if (threadIdx.x < Rows * kTileRows) outputs.read(job, company.weights, pair);
    const int plane = p.input_rows * 4;
    const uint4* inputs = job.input.values + min(first, p.blocks - 1) * Codec::kPlanes * plane;
    int places[kBatches];
    COPPICE_UNROLL
    for (int batch = 0; batch < kBatches; ++batch) {
      places[batch] = company.in_row(p, batch * kMmaRows + lane_index() / 4) * 4 + lane_index() % 4;
    }
    if (p.routes == nullptr) await_earlier_kernels();

    auto* staged = reinterpret_cast<uint4*>(ring_of(slice) + 2 * Codec::kMostBytes);
    const auto stage_inputs = [&](int stage, bool exists) {
      if (exists && lane_index() < 4 * Codec::kPlanes) {
        copy_async(shared_address(staged + lane_index()) + stage * kStageBytes, inputs);
      }
      inputs += Codec::kPlanes * plane;
    };
    uint4 values[2][kBatches];
    if constexpr (Rows == 1) {
      inputs += lane_index() / 4 * plane + places[0];
      COPPICE_UNROLL
      for (int stage = 0; stage < kStages; ++stage) stage_inputs(stage, stage < blocks);
      close_copies();
    } else {
      COPPICE_UNROLL
      for (int i = 0; i < 2 * kBatches; ++i) values[i % 2][i / 2] = inputs[i % 2 * plane + places[i / 2]];
    }
    endings.note_inputs(p, job, company);
    if (Rows == 1) await_copies<0>();
#pragma unroll 1
    for (int block = 0, stage = 0; block < blocks; ++block, stage = stage + 1 == kStages ? 0 : stage + 1) {
      const uint4* next_inputs = inputs + (block + 1 < blocks ? Codec::kPlanes * plane : 0);
      uint4 next[2][kBatches];
      const auto load_next = [&](int half) {
        COPPICE_UNROLL
        for (int batch = 0; batch < kBatches; ++batch) next[half][batch] = next_inputs[half * plane + places[batch]];
      };
      const auto input = [&](int part, int batch) {
        if (Rows == 1) return staged[stage * (kStageBytes / sizeof(uint4)) + part * 4 + lane_index() % 4];
        return part < 2 ? values[part % 2][batch] : inputs[part * plane + places[batch]];
      };
      constexpr bool kHasRegisters = kBatches * Residents <= 4;
      if (Rows > 1 && kHasRegisters) load_next(0), load_next(1);
      await_copies<kStages - 1>();
      __syncwarp();
      COPPICE_UNROLL
      for (int half = 0; half < 2; ++half) {
        multiply_half(ring, stage, half, input, sums);
        if (Rows > 1 && !kHasRegisters) load_next(half);
      }
      __syncwarp();
      ring.fetch(stage);
      if constexpr (Rows == 1) {
        stage_inputs(stage, block + kStages < blocks);
      } else {
        inputs = next_inputs;
        COPPICE_UNROLL
        for (int i = 0; i < 2 * kBatches; ++i) values[i % 2][i / 2] = next[i % 2][i / 2];
      }
      close_copies();
    }
  });

  Partials& own = *reinterpret_cast<Partials*>(ring_of(slice));
  COPPICE_UNROLL
  for (int i = 0; i < 4 * kBatches; ++i) {
    const auto& four = sums[i / 2 % 2][i / 4];
    float* row = own[i / 2 % 2][i / 4 * kMmaRows + lane_index() % 4 * 2 + i % 2];
    *reinterpret_cast<float2*>(row + lane_index() / 4 * 2) = {four[i % 2], four[2 + i % 2]};
  }
  __syncthreads();
  const int row = threadIdx.x % kTileRows;
#pragma unroll 1
  for (int place = threadIdx.x / kTileRows; place < company.count; place += kProductThreads / kTileRows) {
    float totals[2] = {};
    COPPICE_UNROLL
    for (int i = 0; i < 2 * kSlices; ++i) {
      const float sum = (*reinterpret_cast<const Partials*>(ring_of(i / 2)))[i % 2][place][row];
      totals[i % 2] = fmaf(sum, endings.slice_scales[i / 2][place], totals[i % 2]);
    }
    endings.store(job, outputs, place, totals);
  }
}

constexpr int kWidePairs = kProductThreads / kWarp;
constexpr int kWideSharedBytes = 96 << 10;  // With the endings, nearly all that some cards give a thread block.
static_assert(kWideSharedBytes >= sizeof(float) * kWidePairs * kWarp * (kWideGroup + 1));

// A thread block takes 64 rows, which its warps share, and each warp a pair of tiles.
__global__ void __launch_bounds__(kProductThreads, 1) wide_kernel(const __grid_constant__ Products p) {
  constexpr int kBatches = kWideGroup / kMmaRows;
  constexpr int kPlane = kWideGroup * 4;
  static_assert(kPlane == kProductThreads);
  extern __shared__ uint4 staged[];
  __shared__ Endings<kWideGroup> endings;
  const Job& job = job_of(p, blockIdx.y);
  const int first_pair = (blockIdx.y - job.first_block) * kWidePairs;
  const int pair = __shfl_sync(kAllLanes, warp_index(), 0);
  if (p.routes != nullptr) await_earlier_kernels();
  const Company company(p, blockIdx.x, kWideGroup);
  if (company.count == 0) return;

  Outputs outputs;
  float totals[2][kBatches][4] = {};
  with_codec(job.encoding, [&]<class Codec>(Codec codec) {
    constexpr int kStageInputs = Codec::kPlanes * kPlane;
    constexpr int kStages = kWideSharedBytes / (kStageInputs * sizeof(uint4) + kWidePairs * 2 * Codec::kMostBytes);
    WeightRing<Codec> ring(
        codec, reinterpret_cast<std::byte*>(staged + kStages * kStageInputs) + pair * kStages * 2 * Codec::kMostBytes,
        lane_blocks(job, company.weights, first_pair + pair), p.blocks);
#pragma unroll 1
    for (int stage = 0; stage < kStages - 1; ++stage) ring.fetch(stage);
    outputs.read(job, company.weights, first_pair + pair);
    const uint4* own_input = job.input.values + company.in_row(p, threadIdx.x / 4) * 4 + threadIdx.x % 4;
    const auto stage_inputs = [&](int stage, bool exists) {
      COPPICE_UNROLL
      for (int at = 0; at < kStageInputs; at += kPlane, own_input += p.input_rows * 4) {
        if (exists) copy_async(shared_address(staged + stage * kStageInputs + at + threadIdx.x), own_input);
      }
      close_copies();
    };
    if (p.routes == nullptr) await_earlier_kernels();
#pragma unroll 1
    for (int stage = 0; stage < kStages - 1; ++stage) stage_inputs(stage, stage < p.blocks);
    endings.note_inputs(p, job, company);
#pragma unroll 1
    for (int slice = 0, block = 0, stage = 0, spent = kStages - 1; block < p.blocks; ++slice) {
      float sums[2][kBatches][4] = {};
#pragma unroll 1
      for (const int end = min(block + p.slice_blocks, p.blocks); block < end; ++block) {
        await_copies<kStages - 2>();
        __syncthreads();
        const auto input = [&](int part, int batch) {
          return staged[stage * kStageInputs + part * kPlane + batch * kWarp + lane_index()];
        };
        const auto fetch = [&] {
          ring.fetch(spent);
          stage_inputs(spent, block + kStages - 1 < p.blocks);
        };
        if (kStages < 4) fetch();
        multiply_half(ring, stage, 0, input, sums);
        multiply_half(ring, stage, 1, input, sums);
        if (kStages >= 4) fetch();
        spent = stage;
        stage = stage + 1 == kStages ? 0 : stage + 1;
      }
      COPPICE_UNROLL
      for (int i = 0; i < 8 * kBatches; ++i) {
        float& total = totals[i / 4 % 2][i / 8][i % 4];
        total = fmaf(sums[i / 4 % 2][i / 8][i % 4],
                     endings.slice_scales[slice][i / 8 * kMmaRows + lane_index() % 4 * 2 + i % 2], total);
      }
    }
  });

  // Through shared memory, so that neighbouring lanes store neighbouring outputs.
  __syncthreads();
  auto* results = reinterpret_cast<float(*)[2][kTileRows][kWideGroup + 1]>(staged)[pair];
  COPPICE_UNROLL
  for (int i = 0; i < 8 * kBatches; ++i) {
    results[i / 4 % 2][lane_index() / 4 * 2 + i / 2 % 2][i / 8 * kMmaRows + lane_index() % 4 * 2 + i % 2] =
        totals[i / 4 % 2][i / 8][i % 4];
  }
  __syncwarp();
  const int row = lane_index() % kTileRows;
#pragma unroll 4
  for (int place = lane_index() / kTileRows; place < company.count; place += 2) {
    endings.store(job, outputs, place, {results[0][row][place], results[1][row][place]});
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

// Thread blocks that start early go wherever there is room, and would crowd a few multiprocessors. So if there are
// enough of those for one each, a thread block takes more than half of Hopper's shared memory.
constexpr int kLongRing = 14464;
bool has_room_to_spread(const Context& context) { return context.shared_bytes() > kSlices * kLongRing + 8192; }

template <int Rows, int RingBytes, int Residents>
void launch_narrow_as(Queue& queue, int groups, Products& products) {
  const dim3 grid(share_out(products, 1), groups);
  queue.launch(narrow_kernel<Rows, RingBytes, Residents>, grid, kProductThreads, products, kSlices * RingBytes);
}

void launch_narrow(Context& context, Products& products, int rows, int groups) {
  Queue& queue = context.queue();
  if (share_out(products, 1) * groups <= context.multiprocessors() && has_room_to_spread(context)) {
    if (rows == 1) return launch_narrow_as<1, kLongRing, 4>(queue, groups, products);
    if (rows <= 8) return launch_narrow_as<8, kLongRing, 3>(queue, groups, products);
    if (rows <= 16) return launch_narrow_as<16, kLongRing, 2>(queue, groups, products);
    return launch_narrow_as<32, kLongRing, 1>(queue, groups, products);
  }
  // Rings of four stages. Longer ones timed worse: they take the L1 cache from the inputs.
  if (rows == 1) return launch_narrow_as<1, 5120, 4>(queue, groups, products);
  if (rows <= 8) return launch_narrow_as<8, 4608, 4>(queue, groups, products);
  if (rows <= 16) return launch_narrow_as<16, 4608, 3>(queue, groups, products);
  launch_narrow_as<32, 5120, 2>(queue, groups, products);
}

void launch_wide(Queue& queue, Products& products, int groups) {
  const dim3 grid(groups, share_out(products, kWidePairs));
  queue.launch(wide_kernel, grid, kProductThreads, products, kWideSharedBytes);
}

}  // namespace

Job plain_job(const MatrixLayout& layout, uintptr_t tiles, Operand input, float* out) {
  return {{tiles, tiles},  {},    input, out,  layout.tile_bytes(), layout.rows, 0, 1, 0, 0,
          layout.encoding, false, {},    false};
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
  launch_narrow(context, products, products.group_size, groups);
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
      job =
          plain_job(matrix.layout, reinterpret_cast<uintptr_t>(matrix.tiles.address), operands[i], some[i].out.address);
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
