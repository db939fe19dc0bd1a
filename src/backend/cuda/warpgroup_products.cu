#include "backend/cuda/product_parts.cuh"
#include "backend/cuda/warpgroup.cuh"

// Products of tall matrices on compute capability 9.0. Each warp takes a tile through all the slices, and the tensor
// cores read the rows straight from shared memory, so a thread block fetches them once for many tiles. One more warp
// does that.
namespace coppice::cuda {
namespace {

constexpr int kWarpgroupPairs = 2;
constexpr int kRingBytes = 140 << 10;  // Two stages of any kind. A deeper ring timed no better.

// As many as the registers allow, or for f16 the ring.
__host__ __device__ constexpr int most_block_pairs(int rows, bool is_f16 = false) {
  return (is_f16 ? 1 : rows == kWideGroup ? 3 : 4) * kWarpgroupPairs;
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

constexpr int kMostStages = 12;

__device__ int working_warps(int tiles) { return (tiles + 3) / 4 * 4; }

// Goes through the blocks a stage at a time. A stage has `Most` blocks of one slice, or else one.
template <int Most>
struct StageCursor {
  int block = 0;
  int slice_end = 0;

  // Returns the next stage's first block and their count, which is 0 after the last.
  __device__ int2 next(const Products& p) {
    if (block == slice_end) slice_end = min(block + p.slice_blocks, p.blocks);
    const int2 taken{block, slice_end - block >= Most ? Most : min(slice_end - block, 1)};
    block += taken.y;
    return taken;
  }
};

// In a stage the rows' blocks come first, and then each tile's. Each warp fetches its own tile, as soon as it has
// unpacked the stage, and the rows are fetched when all have multiplied it.
template <int Rows, class Codec, int StageBlocks>
class StageRing {
 public:
  static constexpr int kRowBlockBytes = Rows * Codec::kPlanes * 4 * sizeof(uint4);
  __device__ static constexpr int tile_offset(int tile) {
    return StageBlocks * (kRowBlockBytes + tile * Codec::kMostBytes);
  }

  // Called by all threads. `source` is where the warp fetches from, if it does.
  __device__ StageRing(Codec codec, std::byte* memory, int tiles, uint64_t* barriers, const std::byte* source)
      : codec_(codec),
        memory_(memory),
        source_(source),
        barriers_(__shfl_sync(kAllLanes, shared_address(barriers), 0)),
        tiles_(tiles),
        stage_bytes_((tile_offset(tiles) + kSwizzleBytes - 1) & -kSwizzleBytes),
        stages_(min(kRingBytes / stage_bytes_, kMostStages)) {
    if (threadIdx.x < stages_) filled(threadIdx.x).start(1), emptied(threadIdx.x).start(working_warps(tiles));
    __syncthreads();
  }

  __device__ void fetch_first_weights(const Products& p, int tile) {
#pragma unroll 1
    for (int stage = 0; stage < stages_; ++stage) fetch_weights(p, stage, tile);
  }
  __device__ void fetch_first_rows(const Products& p) {
#pragma unroll 1
    for (int stage = 0; stage < stages_; ++stage) fetch_rows(p, stage);
  }
  __device__ void fetch_other_rows(const Products& p) {
    for (; cursor_.block < p.blocks; advance()) {
      emptied(stage_).await(parity_);
      fetch_rows(p, stage_);
    }
  }

  // Adds the next stage, which has that many blocks. Its last products are still running when it returns.
  template <int Blocks>
  __device__ __forceinline__ void multiply(const Products& p, int tile, float (&sums)[Rows / 2]) {
    const std::byte* stage = memory_ + stage_ * stage_bytes_;
    const uint32_t rows = shared_address(stage) / sizeof(uint4);
    // A warp without a tile unpacks whatever follows the ring, and its sums are never used.
    const std::byte* first_block = tile < tiles_ ? stage + tile_offset(tile) : memory_ + kRingBytes;
    filled(stage_).await(parity_);
    COPPICE_UNROLL
    for (int block = 0; block < Blocks; ++block) {
      const std::byte* weights = first_block + block * codec_.bytes();
      const RowPair halves[] = {codec_.unpack(weights, 0), codec_.unpack(weights, 1)};
      open_products();
      COPPICE_UNROLL
      for (int i = 0; i < Codec::kPlanes; ++i) {
        const int half = 2 * i / Codec::kPlanes;
        const auto [even, odd] = halves[half];
        const uint32_t terms =
            rows + block * kRowBlockBytes / sizeof(uint4) + i % (Codec::kPlanes / 2) * Rows * 8 + 4 * half;
        warpgroup_mma(sums, {even.x, odd.x, even.y, odd.y}, terms);
        warpgroup_mma(sums, {even.z, odd.z, even.w, odd.w}, terms + 2);
      }
      close_products();
      if (block == Blocks - 1) __syncwarp(), fetch_weights(p, stage_, tile);
      await_products<1>();
      if (block == 0 && last_stage_ >= 0 && is_elected()) emptied(last_stage_).arrive();
    }
    advance();
  }

 private:
  __device__ Barrier filled(int stage) const { return {barriers_ + 16 * stage}; }
  __device__ Barrier emptied(int stage) const { return {barriers_ + 16 * stage + 8}; }

  __device__ void advance() {
    last_stage_ = stage_;
    if (++stage_ == stages_) stage_ = 0, parity_ ^= 1;
  }

  __device__ void fetch_weights(const Products& p, int stage, int tile) {
    const auto [block, count] = cursor_.next(p);
    if (count == 0 || tile >= tiles_ || !is_elected()) return;
    // A prompt's other groups of rows read the same weights.
    filled(stage).template copy<Rows != kWideGroup>(memory_ + stage * stage_bytes_ + tile_offset(tile),
                                                    source_ + block * codec_.bytes(), count * codec_.bytes());
  }

  __device__ void fetch_rows(const Products& p, int stage) {
    const auto [block, count] = cursor_.next(p);
    if (count == 0 || !is_elected()) return;
    filled(stage).arrive_expecting(count * (kRowBlockBytes + tiles_ * codec_.bytes()));
    filled(stage).template copy<false>(memory_ + stage * stage_bytes_, source_ + block * kRowBlockBytes,
                                       count * kRowBlockBytes);
  }

  Codec codec_;
  std::byte* memory_;
  const std::byte* source_;
  uint32_t barriers_;
  int tiles_;
  int stage_bytes_;
  int stages_;
  StageCursor<StageBlocks> cursor_;
  int stage_ = 0;
  int last_stage_ = -1;
  int parity_ = 0;
};

#endif

template <int Rows, int StageBlocks>
__global__ void __launch_bounds__((2 * most_block_pairs(Rows) + 1) * kWarp, 1)
    warpgroup_kernel(const __grid_constant__ Products p) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ uint4 unaligned[];
  __shared__ Endings<Rows> endings;
  __shared__ uint64_t barriers[2 * kMostStages];
  auto* memory = reinterpret_cast<std::byte*>(unaligned) + -shared_address(unaligned) % kSwizzleBytes;
  const Job& job = job_of(p, blockIdx.y);
  const int first_pair = (blockIdx.y - job.first_block) * job.turns;
  const int tiles = 2 * min(job.turns, job.pairs() - first_pair);
  const int warp = __shfl_sync(kAllLanes, warp_index(), 0);
  const bool fetches = warp == blockDim.x / kWarp - 1;
  const Company company(p, blockIdx.x, Rows, false);

  Outputs outputs;
  float totals[Rows / 2] = {};
  with_codec(job.encoding, [&]<class Codec>(Codec codec) {
    constexpr int kStageBlocks = Codec::kMostBytes <= sizeof(Q5Block) ? StageBlocks : 2;
    using Ring = StageRing<Rows, Codec, kStageBlocks>;
    static_assert(2 * (Ring::tile_offset(2 * most_block_pairs(Rows, Codec::kPlanes > 2)) + kSwizzleBytes) <=
                  kRingBytes);
    const auto* rows =
        reinterpret_cast<const std::byte*>(job.input.values) + size_t{blockIdx.x} * p.blocks * Ring::kRowBlockBytes;
    Ring ring(codec, memory, tiles, barriers,
              fetches ? rows : tile_blocks(job, nullptr, first_pair + warp / 2, warp % 2));
    if (!fetches) ring.fetch_first_weights(p, warp);
    if (warp < tiles) outputs.read(job, nullptr, first_pair + warp / 2);
    await_earlier_kernels();
    if (fetches) ring.fetch_first_rows(p);
    endings.keep(p, company, endings.read_notes(p, job, company));
    __syncthreads();
    if (fetches) ring.fetch_other_rows(p);
    if (warp >= working_warps(tiles)) return;
#pragma unroll 1
    for (int slice = 0; slice * p.slice_blocks < p.blocks; ++slice) {
      float sums[Rows / 2] = {};
      pin(sums);
      int left = min(p.slice_blocks, p.blocks - slice * p.slice_blocks);
#pragma unroll 1
      for (; left >= kStageBlocks; left -= kStageBlocks) ring.template multiply<kStageBlocks>(p, warp, sums);
      await_products<0>();
#pragma unroll 1
      for (; left > 0; --left) ring.template multiply<1>(p, warp, sums), await_products<0>();
      pin(sums);
      COPPICE_UNROLL
      for (int i = 0; i < Rows / 2; ++i)
        totals[i] = fmaf(sums[i], endings.slice_scales[slice][sum_place(i)], totals[i]);
    }
  });

  __syncthreads();
  auto* results = reinterpret_cast<PairResults<Rows>*>(memory) + warp / 2;
  if (warp < tiles) results->keep(warp % 2, totals);
  __syncthreads();
  if (warp < tiles) results->store(job, outputs, endings, company.count, threadIdx.x % (2 * kWarp), 2 * kWarp);
#else
  __trap();  // Never launched: see Card::has_warpgroups.
#endif
}

template <int Rows>
void launch_by(Context& context, Products& products) {
  const int groups = ceil_div(products.input_rows, Rows);
  const auto give = [&](int pairs) {
    for (Job& job : std::span(products.jobs, products.job_count)) {
      job.turns = std::min(pairs, most_block_pairs(Rows, job.encoding == Encoding::kF16));
    }
    return share_out(products, 1) * groups;
  };
  // The fewest pairs to a thread block with which they take no more rounds of the multiprocessors.
  int pairs = most_block_pairs(Rows);
  const int room = round_up(give(pairs), context.multiprocessors());
  while (pairs > 1 && give(pairs - 1) <= room) --pairs;
  const int blocks = give(pairs) / groups;
  const int threads = std::max(2 * kWarp * round_up(pairs, kWarpgroupPairs), kProductThreads) + kWarp;
  const auto kernel = products.slice_blocks % 4 == 0 ? warpgroup_kernel<Rows, 4> : warpgroup_kernel<Rows, 2>;
  context.queue().launch(kernel, dim3(groups, blocks), threads, products,
                         kSwizzleBytes + kRingBytes + 2 * sizeof(F16Block));
}

}  // namespace

int warpgroup_rows(const Context& context, int rows, int pairs) {
  const int size = rows > kMostNarrowRows ? kWideGroup : kMostNarrowRows;
  const bool is_tall = pairs * ceil_div(rows, size) >= kWarpgroupPairs * context.multiprocessors();
  // Up to 16 rows, the narrow kernels timed better.
  return context.has_warpgroups() && is_tall && rows > kMostNarrowRows / 2 ? size : 0;
}

void launch_warpgroups(Context& context, Products products) {
  if (products.swizzled_rows == kMostNarrowRows) return launch_by<kMostNarrowRows>(context, products);
  launch_by<kWideGroup>(context, products);
}

}  // namespace coppice::cuda
