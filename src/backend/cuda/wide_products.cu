#include "backend/cuda/product_parts.cuh"

// Products with the many rows of a prompt.
namespace coppice::cuda {
namespace {

constexpr int kWideSharedBytes = 96 << 10;  // With the endings, nearly all that some cards give a thread block.
static_assert(kWideSharedBytes >= kWidePairs * sizeof(PairResults<kWideGroup>));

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
  const Company company(p, blockIdx.x, kWideGroup, true);
  if (company.count == 0) return await_earlier_kernels();

  Outputs outputs;
  float totals[2][4 * kBatches] = {};
  with_codec(job.encoding, p.integer_q4, [&]<class Codec>(Codec codec) {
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
    await_earlier_kernels();
#pragma unroll 1
    for (int stage = 0; stage < kStages - 1; ++stage) stage_inputs(stage, stage < p.blocks);
    endings.keep(p, company, endings.read_notes(p, job, company));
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
        float& total = totals[i % 2][i / 2];
        total = fmaf(sums[i % 2][i / 8][i / 2 % 4], endings.slice_scales[slice][sum_place(i / 2)], total);
      }
    }
  });

  __syncthreads();
  auto& results = reinterpret_cast<PairResults<kWideGroup>*>(staged)[pair];
  results.keep(0, totals[0]);
  results.keep(1, totals[1]);
  __syncwarp();
  results.store(job, outputs, endings, company.count, lane_index(), kWarp);
}

}  // namespace

void launch_wide(Queue& queue, Products products, int groups) {
  const dim3 grid(groups, share_out(products, kWidePairs));
  queue.launch(wide_kernel, grid, kProductThreads, products, kWideSharedBytes);
}

}  // namespace coppice::cuda
