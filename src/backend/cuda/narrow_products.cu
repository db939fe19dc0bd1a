#include <algorithm>

#include "backend/cuda/product_parts.cuh"

// Products with the one row of plain decoding, or the few of a tree. Each warp of a thread block takes a slice of the
// same pair of tiles.
namespace coppice::cuda {
namespace {

// Called by half a warp.
__device__ void prefetch_weights(const std::byte* start, int bytes) {
#if __CUDA_ARCH__ >= 900
  if (lane_index() % kTileLanes == 0 && bytes > 0) {
    asm volatile("cp.async.bulk.prefetch.L2.global.L2::cache_hint [%0], %1, %2;" ::"l"(start), "r"(bytes),
                 "l"(read_once()));
  }
#else
  for (int at = lane_index() % kTileLanes * 128; at < bytes; at += kTileLanes * 128) prefetch(start + at);
#endif
}

struct Slice {
  int index;
  int first;  // Block.
  int blocks;

  __device__ explicit Slice(const Products& p)
      : index(__shfl_sync(kAllLanes, warp_index(), 0)),
        first(min(index * p.slice_blocks, p.blocks)),
        blocks(min(p.slice_blocks, p.blocks - first)) {}
};

// The row passes through the rings along with the weights. Taking pairs in turn, as below, timed worse here.
template <int RingBytes, bool Routed, Codecs Which>
__global__ void __launch_bounds__(kProductThreads, 4) row_kernel(const __grid_constant__ Products p) {
  extern __shared__ uint4 rings[];
  __shared__ Endings<kWarp / kSlices> endings;
  const auto ring_of = [&](int slice) { return reinterpret_cast<std::byte*>(rings) + slice * RingBytes; };
  if (p.is_left_out(blockIdx.x)) return;
  const Job& job = job_of(p, blockIdx.x);
  const int pair = blockIdx.x - job.first_block;
  const Slice slice(p);
  const Company company(p, blockIdx.y, 1, Routed);
  if (company.count == 0) return await_earlier_kernels();

  Outputs outputs;
  decltype(endings)::Notes notes;
  float sums[2][1][4] = {};
  const auto run = [&]<class Codec>(Codec codec) {
    constexpr int kWeightBytes = Codec::kTiles * Codec::kMostBytes;
    constexpr int kStageBytes = kWeightBytes + Codec::kPlanes * 4 * sizeof(uint4);
    constexpr int kStages = RingBytes / kStageBytes;
    const std::byte* start = lane_blocks(job, company.weights, pair) + slice.first * codec.bytes();
    WeightRing<Codec, kStageBytes> ring(codec, ring_of(slice.index), start, slice.blocks);
#pragma unroll 1
    for (int stage = 0; stage < kStages; ++stage) {
      ring.fetch(stage);
      close_copies();
    }
    // A deep ring is better off without this: it takes the memory away from the kernels that are running.
    if (kStages < 4 || Routed)
      prefetch_weights(start + kStages * codec.bytes(), (slice.blocks - kStages) * codec.bytes());
    if (threadIdx.x < kTileRows) outputs.read(job, company.weights, pair);
    const int plane = p.input_rows * 4;
    const uint4* inputs = job.input.values +
                          (min(slice.first, p.blocks - 1) * Codec::kPlanes + lane_index() / 4) * plane +
                          company.in_row(p, 0) * 4 + lane_index() % 4;
    await_earlier_kernels();

    auto* staged = reinterpret_cast<uint4*>(ring_of(slice.index) + kWeightBytes);
    const auto stage_inputs = [&](int stage, bool exists) {
      if (exists && lane_index() < 4 * Codec::kPlanes) {
        copy_async(shared_address(staged + lane_index()) + stage * kStageBytes, inputs);
      }
      inputs += Codec::kPlanes * plane;
    };
    COPPICE_UNROLL
    for (int stage = 0; stage < kStages; ++stage) stage_inputs(stage, stage < slice.blocks);
    close_copies();
    notes = endings.read_notes(p, job, company);
    await_copies<0>();
#pragma unroll 1
    for (int block = 0, stage = 0; block < slice.blocks; ++block, stage = stage + 1 == kStages ? 0 : stage + 1) {
      const auto input = [&](int part, int /*batch*/) {
        return staged[stage * (kStageBytes / sizeof(uint4)) + part * 4 + lane_index() % 4];
      };
      await_copies<kStages - 1>();
      __syncwarp();
      multiply_half(ring, stage, 0, input, sums);
      multiply_half(ring, stage, 1, input, sums);
      __syncwarp();
      ring.fetch(stage);
      stage_inputs(stage, block + kStages < slice.blocks);
      close_copies();
    }
  };
  with_narrow_codec<Which>(job.encoding, job.lone, p.integer_q4, run);

  endings.keep(p, company, notes);
  // By row of the tiles, and then by tile.
  if (lane_index() % 4 == 0) {
    reinterpret_cast<float4*>(ring_of(slice.index))[lane_index() / 4] = {sums[0][0][0], sums[1][0][0], sums[0][0][2],
                                                                         sums[1][0][2]};
  }
  __syncthreads();
  if (threadIdx.x >= kTileRows) return;
  float totals[2] = {};
  COPPICE_UNROLL
  for (int i = 0; i < kSlices; ++i) {
    const float2 both = reinterpret_cast<const float2*>(ring_of(i))[threadIdx.x];
    totals[0] = fmaf(both.x, endings.slice_scales[i][0], totals[0]);
    totals[1] = fmaf(both.y, endings.slice_scales[i][0], totals[1]);
  }
  endings.store(job, outputs, 0, totals);
}

// The slices' sums with a pair of tiles. Two input rows share a line, which is turned so that no bank is used twice.
template <int Rows>
struct Partials {
  float lines[kSlices][2][Rows / 2][2 * kTileRows];

  __device__ float& at(int slice, int side, int place, int row) {
    return lines[slice][side][place / 2][(place % 2 * kTileRows + row + place / 2 * 8) % (2 * kTileRows)];
  }

  __device__ void keep(int slice, const float (&sums)[2][Rows / kMmaRows][4]) {
    COPPICE_UNROLL
    for (int i = 0; i < 4 * Rows / kMmaRows; ++i) {
      const auto& four = sums[i / 2 % 2][i / 4];
      float& first = at(slice, i / 2 % 2, sum_place(i), lane_index() / 4 * 2);
      reinterpret_cast<float2&>(first) = {four[i % 2], four[2 + i % 2]};
    }
  }

  __device__ void finish(const Job& job, const Outputs& outputs, const Endings<Rows>& endings, int places) {
#pragma unroll 1
    for (int place = threadIdx.x / kTileRows; place < places; place += kProductThreads / kTileRows) {
      float totals[2] = {};
      COPPICE_UNROLL
      for (int i = 0; i < 2 * kSlices; ++i) {
        totals[i % 2] =
            fmaf(at(i / 2, i % 2, place, threadIdx.x % kTileRows), endings.slice_scales[i / 2][place], totals[i % 2]);
      }
      endings.store(job, outputs, place, totals);
    }
  }
};

// How a thread block takes its pairs.
enum class Taking {
  kOne,      // The partial sums then take the rings' place.
  kInTurn,   // Its rings run on from each into the next.
  kByTiles,  // One of q4, with a set of warps for each tile: too few warps would wait on their own instructions.
};

// Up to `Rows` rows are loaded into registers, a block ahead. A multiprocessor's registers hold `Residents` sets of
// warps.
template <int Rows, int RingBytes, int Residents, Taking Takes, Codecs Which = Codecs::kUsual>
__global__ void __launch_bounds__(Takes == Taking::kByTiles ? Residents * kProductThreads : kProductThreads,
                                  Takes == Taking::kByTiles ? 1 : Residents)
    tree_kernel(const __grid_constant__ Products p) {
  constexpr int kBatches = Rows / kMmaRows;
  constexpr bool kLasts = Takes == Taking::kInTurn;
  constexpr bool kByTiles = Takes == Taking::kByTiles;
  constexpr bool kHasRegisters = kBatches * Residents <= (kByTiles ? 8 : 4);
  static_assert(sizeof(Partials<Rows>) <= kSlices * RingBytes);
  extern __shared__ uint4 rings[];
  __shared__ Endings<Rows> endings;
  const int set = kByTiles ? threadIdx.y : 0;
  const auto ring_of = [&](int slice) {
    return reinterpret_cast<std::byte*>(rings) + (set * kSlices + slice) * RingBytes;
  };
  if (Takes == Taking::kOne && p.is_left_out(blockIdx.x)) return;
  const Job& job = job_of(p, blockIdx.x);
  const int first_pair = (blockIdx.x - job.first_block) * (kLasts || kByTiles ? job.turns : 1) + set;
  const int turns = kLasts ? min(job.turns, job.pairs() - first_pair) : 1;
  const Slice slice(p);
  const Company company(p, blockIdx.y, Rows, Rows == kNarrowGroup);
  if (company.count == 0) return await_earlier_kernels();
  const std::byte* weights = company.weights;

  const auto run = [&]<class Codec>(Codec codec) {
    constexpr int kStages = RingBytes / (Codec::kTiles * Codec::kMostBytes);
    const std::byte* start = lane_blocks(job, weights, first_pair) + slice.first * codec.bytes();
    WeightRing<Codec> ring(codec, ring_of(slice.index), start, slice.blocks);
    int unfetched = turns - 1;
    const auto fetch = [&](int stage) {
      ring.fetch(stage, ReadOnceCopy{job.zero});
      close_copies();
      if (!ring.is_spent() || unfetched == 0) return;
      --unfetched;
      ring.go_on((job.gated ? 1 : 2) * job.tile_bytes, slice.blocks);
    };
#pragma unroll 1
    for (int stage = 0; stage < kStages; ++stage) {
      fetch(stage);
    }
    if (kStages < 4 || company.is_routed)
      prefetch_weights(start + kStages * codec.bytes(), (slice.blocks - kStages) * codec.bytes());
    Outputs outputs;
    outputs.read(job, weights, first_pair);
    // Beyond the last row a lane reads whatever follows, and its sums are never used.
    const int row = Rows == kNarrowGroup ? company.in_row(p, lane_index() / 4) : company.first + lane_index() / 4;
    const int plane = p.input_rows * 4;
    const uint4* inputs =
        job.input.values + min(slice.first, p.blocks - 1) * Codec::kPlanes * plane + row * 4 + lane_index() % 4;
    const auto load = [&](uint4(&into)[2][kBatches], const uint4* from, int half) {
      COPPICE_UNROLL
      for (int batch = 0; batch < kBatches; ++batch) into[half][batch] = from[half * plane + batch * kWarp];
    };
    await_earlier_kernels();

    uint4 values[2][kBatches];
    load(values, inputs, 0), load(values, inputs, 1);
    const auto notes = endings.read_notes(p, job, company);
#pragma unroll 1
    for (int turn = 0, stage = 0;;) {
      float sums[2][kBatches][4] = {};
#pragma unroll 1
      for (int block = 0; block < slice.blocks; ++block, stage = stage + 1 == kStages ? 0 : stage + 1) {
        const uint4* next_inputs = inputs + (block + 1 < slice.blocks ? 1
                                             : kLasts                 ? -block
                                                                      : 0) *
                                                Codec::kPlanes * plane;
        const auto input = [&](int part, int batch) {
          return part < 2 ? values[part % 2][batch] : inputs[part * plane + batch * kWarp];
        };
        uint4 next[2][kBatches];
        if (kHasRegisters) load(next, next_inputs, 0), load(next, next_inputs, 1);
        await_copies<kStages - 1>();
        __syncwarp();
        COPPICE_UNROLL
        for (int half = 0; half < 2; ++half) {
          multiply_half(ring, stage, half, input, sums);
          if (!kHasRegisters) load(next, next_inputs, half);
        }
        __syncwarp();
        fetch(stage);
        inputs = next_inputs;
        COPPICE_UNROLL
        for (int i = 0; i < 2 * kBatches; ++i) values[i % 2][i / 2] = next[i % 2][i / 2];
      }
      auto& partials = *reinterpret_cast<Partials<Rows>*>(ring_of(kLasts ? kSlices : 0));
      if (set == 0 && turn == 0) endings.keep(p, company, notes);
      if (!kLasts || turn > 0) __syncthreads();
      partials.keep(slice.index, sums);
      __syncthreads();
      partials.finish(job, outputs, endings, company.count);
      if (++turn == turns) break;
      outputs.read(job, weights, first_pair + turn);
    }
  };
  if constexpr (kByTiles) {
    run(Lone<Q4Codec>{});
  } else {
    with_narrow_codec<Which>(job.encoding, job.lone, p.integer_q4, run);
  }
}

constexpr int kLongRing = 10368;

// Thread blocks that start early go wherever there is room, and would crowd a few multiprocessors. So if there are
// enough of those for one each, a thread block takes just over half of the shared memory, and has long rings.
bool has_much_shared_memory(const Context& context) { return context.shared_bytes() >= kMuchSharedBytes; }
bool can_spread(const Context& context, int blocks) {
  return blocks <= context.multiprocessors() && has_much_shared_memory(context);
}

// Gives a thread block as many pairs as lets them all start at once, and says whether that is more than one.
bool give_turns(const Context& context, Products& products, int groups, int residents) {
  constexpr int kMostTurns = 4;
  const int turns =
      std::min(ceil_div(share_out(products, 1) * groups, residents * context.multiprocessors()), kMostTurns);
  if (turns == 1 || products.leaves_out || !has_much_shared_memory(context)) return false;
  for (Job& job : std::span(products.jobs, products.job_count)) {
    // A ring that runs on must find both tiles of the last pair.
    const bool has_whole_pairs = job.gated || ceil_div(job.outputs, kTileRows) % 2 == 0;
    job.turns = has_whole_pairs && job.encoding != Encoding::kF16 ? turns : 1;
  }
  return true;
}

void launch_as(Context& context, void (*kernel)(Products), Products& products, int groups, size_t shared_bytes,
               int sets = 1) {
  context.queue().launch(kernel, dim3(share_out(products, 1), groups), dim3(kProductThreads, sets), products,
                         shared_bytes);
}

template <Codecs Which>
void launch_row(Context& context, Products& products, int groups) {
  constexpr int kRing = 5120;  // Four stages.
  if (products.routes != nullptr)
    return launch_as(context, row_kernel<kRing, true, Which>, products, groups, kSlices * kRing);
  if (can_spread(context, share_out(products, 1) * groups)) {
    return launch_as(context, row_kernel<kLongRing, false, Which>, products, groups, kSlices * kLongRing);
  }
  launch_as(context, row_kernel<kRing, false, Which>, products, groups, kSlices * kRing);
}

// `Residents` thread blocks share a multiprocessor's registers.
template <int Rows, int Residents, int SpreadResidents, Codecs Which>
void launch_tree(Context& context, Products& products, int groups) {
  constexpr int kRing = 4608;  // Four stages. Longer ones timed worse: they take the L1 cache from the inputs.
  const bool spreads = can_spread(context, share_out(products, 1) * groups);
  Job& job = products.jobs[0];
  if (spreads && products.job_count == 1 && !products.leaves_out && job.encoding == Encoding::kQ4 && !job.gated) {
    job.lone = true;
    job.turns = 2;
    launch_as(context, tree_kernel<Rows, kLongRing / 2, 3, Taking::kByTiles>, products, groups, kSlices * kLongRing, 2);
  } else if (spreads) {
    launch_as(context, tree_kernel<Rows, kLongRing, SpreadResidents, Taking::kOne, Which>, products, groups,
              kSlices * kLongRing);
  } else if (give_turns(context, products, groups, Residents)) {
    launch_as(context, tree_kernel<Rows, kRing, Residents, Taking::kInTurn, Which>, products, groups,
              kSlices * kRing + sizeof(Partials<Rows>));
  } else {
    launch_as(context, tree_kernel<Rows, kRing, Residents, Taking::kOne, Which>, products, groups, kSlices * kRing);
  }
}

template <Codecs Which>
void launch_for_rows(Context& context, Products& products, int rows, int groups) {
  if (rows == 1) return launch_row<Which>(context, products, groups);
  if (rows <= 8) return launch_tree<8, 3, 3, Which>(context, products, groups);
  if (rows <= 16) return launch_tree<16, 3, 2, Which>(context, products, groups);
  launch_tree<kMostNarrowRows, 2, 2, Which>(context, products, groups);
}

// Rings of three stages, so that three thread blocks fit in a consumer card's 100 KB.
void launch_integers(Context& context, Products& products, int rows, int groups) {
  constexpr Codecs kCodecs = Codecs::kUsualIntegers;
  constexpr int kRowRing = 3840;
  constexpr int kTreeRing = 3456;
  constexpr int kLargeTreeRing = 4608;  // Only two fit in the registers.
  const auto launch = [&](void (*kernel)(Products), int ring) {
    launch_as(context, kernel, products, groups, kSlices * ring);
  };
  if (rows == 1)
    return launch(
        products.routes != nullptr ? row_kernel<kRowRing, true, kCodecs> : row_kernel<kRowRing, false, kCodecs>,
        kRowRing);
  if (rows <= 8) return launch(tree_kernel<8, kTreeRing, 3, Taking::kOne, kCodecs>, kTreeRing);
  if (rows <= 16) return launch(tree_kernel<16, kTreeRing, 3, Taking::kOne, kCodecs>, kTreeRing);
  launch(tree_kernel<kMostNarrowRows, kLargeTreeRing, 2, Taking::kOne, kCodecs>, kLargeTreeRing);
}

}  // namespace

void launch_narrow(Context& context, Products products, int rows, int groups) {
  // A pair of f16 tiles takes far longer than the others, and would hold up the whole launch.
  constexpr int kMostLoneOutputs = 512;
  for (Job& job : std::span(products.jobs, products.job_count)) {
    job.lone = job.encoding == Encoding::kF16 && !job.gated && job.outputs <= kMostLoneOutputs && !products.leaves_out;
  }
  const auto is_usual = [](const Job& job) { return job.lone || job.encoding == Encoding::kQ4; };
  const bool only_usual = std::all_of(products.jobs, products.jobs + products.job_count, is_usual);
  if (!only_usual) return launch_for_rows<Codecs::kAll>(context, products, rows, groups);
  (products.integer_q4 ? launch_integers : launch_for_rows<Codecs::kUsual>)(context, products, rows, groups);
}

}  // namespace coppice::cuda
