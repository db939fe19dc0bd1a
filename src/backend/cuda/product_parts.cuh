#pragma once

#include "backend/cuda/codecs.cuh"
#include "backend/cuda/products.cuh"

// What the product kernels share. All of them cut the columns into the same slices, sum each slice with the same chain
// of mma, and add the slices in order. So a row's result is the same in any of them, whatever its company.
namespace coppice::cuda {

constexpr int kProductThreads = kSlices * kWarp;
constexpr int kMmaRows = 8;  // Input rows in one mma.

// The input rows that a thread block takes, and the weights that it applies.
struct Company {
  bool is_routed;
  const std::byte* weights = nullptr;
  const int* members = nullptr;
  int first = 0;
  int count = 0;

  // A kernel that is never given routes says so, which leaves their code out.
  __device__ Company(const Products& p, int group, int size, bool may_be_routed)
      : is_routed(may_be_routed && p.routes != nullptr) {
    if (!is_routed) {
      first = group * size;
      count = min(size, p.input_rows - first);
      return;
    }
    const RouteGroup routes =
        p.groups != nullptr ? read_early(p.groups + group) : RouteGroup{read_early(&p.routes[group].expert), 1};
    if (routes.count > 0) weights = expert_start(p.experts, routes.expert);
    if (p.groups != nullptr) members = p.members + group * p.group_size;
    first = group;
    count = weights != nullptr ? routes.count : 0;
  }

  // Places beyond the last repeat it.
  __device__ int out_row(int place) const {
    place = min(place, count - 1);
    return members != nullptr ? read_early(members + place) : first + place;
  }
  __device__ int in_row(const Products& p, int place) const {
    return is_routed && p.routes_per_input > 1 ? out_row(place) / p.routes_per_input : out_row(place);
  }
};

__device__ inline const Job& job_of(const Products& p, int block) {
  int index = 0;
  COPPICE_UNROLL
  for (int i = 1; i < kMostJobs; ++i) index += i < p.job_count && block >= p.jobs[i].first_block ? 1 : 0;
  return p.jobs[index];
}

__device__ inline int tile_index(const Job& job, int pair, int side) {
  return job.gated || job.lone ? pair : 2 * pair + side;
}

// Tiles beyond the last repeat it.
__device__ inline const std::byte* tile_start(const Job& job, const std::byte* weights, int pair, int side) {
  const int index = min(tile_index(job, pair, side), (job.outputs - 1) / kTileRows);
  return weights + job.tiles[side] + index * job.tile_bytes;
}

__device__ inline const std::byte* tile_blocks(const Job& job, const std::byte* weights, int pair, int side) {
  return tile_start(job, weights, pair, side) + (has_tile_header(job.encoding) ? sizeof(TileHeader) : 0);
}

// Where the blocks of a pair's first tile start, and for the second half of a warp its second's.
__device__ inline const std::byte* lane_blocks(const Job& job, const std::byte* weights, int pair) {
  return tile_blocks(job, weights, pair, lane_index() / kTileLanes);
}

// Adds half of the block in that stage. input(plane, batch) gives the lane's part of eight rows.
template <class Ring, class Inputs, int Batches>
requires(Ring::kIsInteger) __device__ __forceinline__
    void multiply_half(const Ring& ring, int stage, int half, const Inputs& input, float (&sums)[2][Batches][4]) {
  // Sums that start from these bits are already floats, and consumer cards convert slowly.
  constexpr int kOriginBits = 0x4B400000;
  constexpr float kOrigin = 0x1.8p23F;
  const Q4IntegerCodec::Rows tiles[] = {ring.unpack(stage, 0, half), ring.unpack(stage, 1, half)};
  COPPICE_UNROLL
  for (int batch = 0; batch < Batches; ++batch) {
    const uint4 values = input(half, batch);
    const float first = __uint_as_float(__shfl_sync(kAllLanes, values.y, lane_index() % 4 * 8));
    const float second = __uint_as_float(__shfl_sync(kAllLanes, values.y, lane_index() % 4 * 8 + 4));
    COPPICE_UNROLL
    for (int side = 0; side < 2; ++side) {
      const Q4IntegerCodec::Row& even = tiles[side].even;
      const Q4IntegerCodec::Row& odd = tiles[side].odd;
      const int4 whole = integer_mma(even.bytes, odd.bytes, {values.x, values.z}, kOriginBits);
      const auto add = [&](int index, int bits, float weight_scale, float input_scale) {
        // Exact up to its one rounding, since the origin times a byte is a float.
        const float scaled = fmaf(__int_as_float(bits), weight_scale, -kOrigin * weight_scale);
        sums[side][batch][index] = fmaf(scaled, input_scale, sums[side][batch][index]);
      };
      add(0, whole.x, even.scale, first);
      add(1, whole.y, even.scale, second);
      add(2, whole.z, odd.scale, first);
      add(3, whole.w, odd.scale, second);
    }
  }
}

template <class Ring, class Inputs, int Batches>
requires(!Ring::kIsInteger) __device__ __forceinline__
    void multiply_half(const Ring& ring, int stage, int half, const Inputs& input, float (&sums)[2][Batches][4]) {
  const RowPair rows[] = {ring.unpack(stage, 0, half), ring.unpack(stage, 1, half)};
  COPPICE_UNROLL
  for (int plane = half; plane < Ring::kPlanes; plane += 2) {
    COPPICE_UNROLL
    for (int batch = 0; batch < Batches; ++batch) {
      const uint4 values = input(plane, batch);
      mma(sums[0][batch], rows[0].even, rows[0].odd, values);
      if (Ring::kTiles == 2) mma(sums[1][batch], rows[1].even, rows[1].odd, values);
    }
  }
}

__device__ inline float gated_value(Activation activation, float x, float up) {
  float steepened = activation == Activation::kSilu ? x : 1.5957691216057308F * (x + 0.044715F * x * x * x);
  if (activation == Activation::kClampedSwiglu) {
    x = fminf(x, kSwigluLimit);
    steepened = kSwigluGain * x;
    up = fminf(fmaxf(up, -kSwigluLimit), kSwigluLimit) + 1;
  }
  return x * sigmoid(steepened) * up;
}

// One row of each tile of a pair.
struct Outputs {
  int first = 0;
  float factors[2] = {};  // To be multiplied by ZeroPointGroup::kUnit.
  float biases[2] = {};

  __device__ void read(const Job& job, const std::byte* weights, int pair) {
    const int row = threadIdx.x % kTileRows;
    first = tile_index(job, pair, 0) * kTileRows + row;
    COPPICE_UNROLL
    for (int side = 0; side < 2; ++side) {
      const int output = tile_index(job, pair, side) * kTileRows + row;
      const auto* header = reinterpret_cast<const TileHeader*>(tile_start(job, weights, pair, side));
      factors[side] = has_tile_header(job.encoding) ? header->row_scales[row] : 1 / ZeroPointGroup::kUnit;
      if (job.biases[side] != 0 && output < job.outputs) {
        biases[side] = reinterpret_cast<const float*>(weights + job.biases[side])[output];
      }
    }
  }
};

// What turns a thread block's sums into results. It is gathered in shared memory while they are being made.
template <int Rows>
struct Endings {
  float slice_scales[kSlices][Rows];
  float row_scales[Rows];
  int out_rows[Rows];

  // The first threads take a note each, or a few.
  static constexpr int kEach = (Rows * kSlices - 1) / kProductThreads + 1;
  static constexpr int kThreads = Rows * kSlices / kEach;
  struct Notes {
    SliceNote own[kEach];
  };

  __device__ static Notes read_notes(const Products& p, const Job& job, const Company& company) {
    Notes notes{};
    COPPICE_UNROLL
    for (int i = 0; i < kEach && threadIdx.x < kThreads; ++i) {
      const int place = (i * kThreads + threadIdx.x) / kSlices;
      notes.own[i] = job.input.slices[company.in_row(p, place) * kSlices + threadIdx.x % kSlices];
    }
    return notes;
  }

  __device__ void keep(const Products& p, const Company& company, const Notes& notes) {
    static_assert(kThreads % kWarp == 0);
    COPPICE_UNROLL
    for (int i = 0; i < kEach && threadIdx.x < kThreads; ++i) {
      const int place = (i * kThreads + threadIdx.x) / kSlices;
      slice_scales[threadIdx.x % kSlices][place] = notes.own[i].scale;
      const float squares = lane_sum<kSlices>(notes.own[i].squares);
      if (threadIdx.x % kSlices != 0) continue;
      row_scales[place] = p.normed_cols > 0 ? rms_scale(squares, p.normed_cols, p.epsilon) : 1;
      out_rows[place] = company.out_row(place);
    }
  }

  // Takes the sums of one input row with the same row of each tile of a pair.
  __device__ void store(const Job& job, const Outputs& outputs, int place, const float (&sums)[2]) const {
    float* out = job.out + static_cast<size_t>(out_rows[place]) * job.outputs;
    const auto value = [&](int side) {
      return sums[side] * (outputs.factors[side] * ZeroPointGroup::kUnit) * row_scales[place] + outputs.biases[side];
    };
    const int output = outputs.first;
    if (job.gated) {
      if (output < job.outputs) out[output] = gated_value(job.activation, value(0), value(1));
      return;
    }
    COPPICE_UNROLL
    for (int side = 0; side < 2; ++side) {
      if (output + side * kTileRows >= job.outputs || (job.lone && side == 1)) return;
      float result = value(side) * job.scale;
      if (job.cap != 0) [[unlikely]]
        result = job.cap * tanhf(__fdividef(result, job.cap));
      // Nothing else adds to it, but this way the thread need not wait to read it.
      if (job.accumulate) atomicAdd(out + output + side * kTileRows, result);
      if (!job.accumulate) out[output + side * kTileRows] = result;
    }
  }
};

// The input row of a lane's sum, of which it has four from each mma.
__device__ inline int sum_place(int index) { return index / 4 * kMmaRows + lane_index() % 4 * 2 + index % 2; }

// A pair's finished sums pass through shared memory, so that neighbouring lanes store neighbouring outputs.
template <int Rows>
struct PairResults {
  float sums[2][kTileRows][Rows + 1];

  __device__ __forceinline__ void keep(int side, const float (&own)[Rows / 2]) {
    COPPICE_UNROLL
    for (int i = 0; i < Rows / 2; ++i) sums[side][lane_index() / 4 * 2 + i / 2 % 2][sum_place(i)] = own[i];
  }

  // Called by that many threads.
  __device__ void store(const Job& job, const Outputs& outputs, const Endings<Rows>& endings, int places, int thread,
                        int threads) const {
    const int row = thread % kTileRows;
#pragma unroll 4
    for (int place = thread / kTileRows; place < places; place += threads / kTileRows) {
      endings.store(job, outputs, place, {sums[0][row][place], sums[1][row][place]});
    }
  }
};

// Shares thread blocks out among the jobs, and returns how many it takes.
inline int share_out(Products& products, int pairs_per_block) {
  int count = 0;
  for (Job& job : std::span(products.jobs, products.job_count)) {
    job.first_block = count;
    count += ceil_div(job.pairs(), pairs_per_block * job.turns);
  }
  return count;
}

// These apply the jobs to that many groups of rows or routes: of up to kMostNarrowRows, or of kWideGroup.
constexpr int kMostNarrowRows = 32;
void launch_narrow(Context& context, Products products, int rows, int groups);
constexpr int kWidePairs = kProductThreads / kWarp;  // To a thread block.
void launch_wide(Queue& queue, Products products, int groups);

// Products::swizzled_rows for that many rows and pairs. If it is set, the jobs are for launch_warpgroups.
int warpgroup_rows(const Context& context, int rows, int pairs);
void launch_warpgroups(Context& context, Products products);

}  // namespace coppice::cuda
