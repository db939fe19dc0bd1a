#include <algorithm>

#include "backend/cuda/delta_staging.cuh"
#include "backend/cuda/gating.cuh"

namespace coppice::cuda {
namespace {

// Columns are counted from the thread block's first. Those beyond the head's last repeat it.
__device__ size_t state_offset(const Recurrence& r, int column) {
  const int own = min(static_cast<int>(blockIdx.y) * kDeltaColumns + column, r.value_dim - 1);
  return (size_t{blockIdx.x} * r.value_dim + own) * (kKeyDims / 4);
}

__device__ void prefetch_state(const Recurrence& r, int column) {
  prefetch(r.state + state_offset(r, column) + own_part() * kLaneQuads);
  prefetch(r.decay + blockIdx.x);
  prefetch(r.alpha_bias + blockIdx.x);
}

__device__ void store_reading(const Recurrence& r, int row, int column, float reading) {
  column += blockIdx.y * kDeltaColumns;
  if (own_part() != 0 || column >= r.value_dim) return;
  r.out[(static_cast<size_t>(row) * r.value_heads + blockIdx.x) * r.value_dim + column] = reading;
}

__device__ void store_state(const Recurrence& r, int column, const Column& state) {
  if (blockIdx.y * kDeltaColumns + column >= r.value_dim) return;
  COPPICE_UNROLL
  for (int i = 0; i < kLaneQuads; ++i)
    r.next_state[state_offset(r, column) + i * kColumnLanes + own_part()] = state.quads[i];
}

constexpr int kMostCommits = 24;

struct Commits {
  Recurrence layers[kMostCommits];
};

// Steps through a path, and keeps the state. A layer for each z of the grid.
__global__ void __launch_bounds__(kChainThreads) delta_commit_kernel(const __grid_constant__ Commits commits) {
  extern __shared__ StagedNode staged_nodes[];
  const Recurrence& r = commits.layers[blockIdx.z];
  const int column = column_of(threadIdx.x);
  await_earlier_kernels();
  Column state = lane_part(r.state + state_offset(r, column));
  const int count = __popcll(r.path);
  stage_nodes<2>(r, 0, count, staged_nodes);
  __syncthreads();
#pragma unroll 1
  for (int i = 0; i < count; ++i) {
    const Column key = lane_part(staged_nodes[i].key);
    step(state, key, staged_nodes[i].decay, update_of(state, key, staged_nodes[i], column));
  }
  store_state(r, column, state);
}

// Steps through a prompt, and keeps the state.
__global__ void __launch_bounds__(kChainThreads) delta_chain_kernel(const __grid_constant__ Recurrence r) {
  extern __shared__ StagedNode staged_nodes[];
  const int column = column_of(threadIdx.x);
  prefetch_state(r, column);
  await_earlier_kernels();
  Column state = lane_part(r.state + state_offset(r, column));
#pragma unroll 1
  for (int first = 0; first < r.rows; first += kPromptNodes) {
    const int count = min(kPromptNodes, r.rows - first);
    stage_nodes<4>(r, first, count, staged_nodes);
    __syncthreads();
#pragma unroll 4
    for (int i = 0; i < count; ++i) {
      const StagedNode& node = staged_nodes[i];
      const Column key = lane_part(node.key);
      const float update = update_of(state, key, node, column);
      store_reading(r, first + i, column, reading_of(state, lane_part(node.query), node, update));
      step(state, key, node.decay, update);
    }
    __syncthreads();
  }
  store_state(r, column, state);
}

constexpr int kWalkerColumns = 2;  // To a lane, which so reads each key and query half as often.
constexpr int kWalkerThreads = kDeltaColumns / kWalkerColumns * kColumnLanes;

struct TreeStep {
  Recurrence recurrence;
  Convolving convolving;  // If it has weights, the nodes have yet to go through it.
};

// Visits a tree's rows depth first by their parents, a share of them for each of a few walkers. A walker steps on from
// the last parent's state where it can, and otherwise again from the root.
// Without the convolution, the bound is a walker higher, which keeps a thread within 128 registers.
template <bool Convolves>
__global__ void __launch_bounds__((kMostWalkers + (Convolves ? 0 : 1)) * kWalkerThreads)
    delta_tree_kernel(const __grid_constant__ TreeStep tree) {
  const Recurrence& r = tree.recurrence;
  extern __shared__ StagedNode staged_nodes[];
  __shared__ uint64_t ancestors[kTreeNodes];
  __shared__ uint64_t ordered_ancestors[kTreeNodes + 1];
  __shared__ int ordered_rows[kTreeNodes];
  const int own = threadIdx.x;
  if (own < r.rows) ancestors[own] = r.places[own].branch ^ uint64_t { 1 } << (r.first_node + own);
  __syncthreads();
  if (own < r.rows) {
    int place = 0;
    for (int other = 0; other < r.rows; ++other) {
      place +=
          __brevll(ancestors[other]) < __brevll(ancestors[own]) || (ancestors[other] == ancestors[own] && other < own);
    }
    ordered_rows[place] = own;
    ordered_ancestors[place] = ancestors[own];
    if (own == 0) ordered_ancestors[r.rows] = 0;
  }
  const int walker = own / kWalkerThreads;
  const int walkers = blockDim.x / kWalkerThreads;
  const int first = r.rows * walker / walkers;
  const int end = r.rows * (walker + 1) / walkers;
  const int column = column_of(own % kWalkerThreads) * kWalkerColumns;
  const auto each_column = [](const auto& visit) {
    COPPICE_UNROLL
    for (int i = 0; i < kWalkerColumns; ++i) visit(i);
  };
  each_column([&](int i) { prefetch_state(r, column + i); });
  Column parent[kWalkerColumns];
  const auto restart = [&] {
    each_column([&](int i) { parent[i] = lane_part(r.state + state_offset(r, column + i)); });
  };
  const int nodes = r.first_node + r.rows;
  if constexpr (Convolves) {
    const ConvolvedStaging staging(r, tree.convolving);
    await_earlier_kernels();
    restart();
    staging.run(r, tree.convolving, ancestors, staged_nodes);
  } else {
    await_earlier_kernels();
    restart();
    stage_nodes<4>(r, 0, nodes, staged_nodes);
  }
  __syncthreads();
  // A walker keeps the updates that it has found, so that it can step through those nodes again without a sum.
  auto* kept = reinterpret_cast<float(*)[kDeltaColumns]>(staged_nodes + nodes) + walker * nodes;
  uint64_t known = 0;
  float updates[kWalkerColumns] = {};
  const auto keep_updates = [&](int node) {
    if (own_part() == 0) each_column([&](int i) { kept[node][column + i] = updates[i]; });
    __syncwarp();
    known |= uint64_t{1} << node;
  };
  uint64_t passed = 0;
#pragma unroll 1
  for (int place = first; place < end; ++place) {
    const int row = ordered_rows[place];
    const uint64_t wanted = ordered_ancestors[place];
    if ((passed & ~wanted) != 0) restart(), passed = 0;
#pragma unroll 1
    for (uint64_t left = wanted & ~passed; left != 0; left &= left - 1) {
      const int index = lowest_bit(left);
      const StagedNode& node = staged_nodes[index];
      const Column key = lane_part(node.key);
      if ((known >> index & 1) != 0) {
        each_column([&](int i) { updates[i] = kept[index][column + i]; });
      } else {
        each_column([&](int i) { updates[i] = update_of(parent[i], key, node, column + i); });
        keep_updates(index);
      }
      each_column([&](int i) { step(parent[i], key, node.decay, updates[i]); });
    }
    passed = wanted;
    const StagedNode& node = staged_nodes[r.first_node + row];
    const Column key = lane_part(node.key);
    const Column query = lane_part(node.query);
    float readings[kWalkerColumns];
    each_column([&](int i) {
      updates[i] = update_of(parent[i], key, node, column + i);
      readings[i] = reading_of(parent[i], query, node, updates[i]);
    });
    each_column([&](int i) { store_reading(r, row, column + i, readings[i]); });
    keep_updates(r.first_node + row);
    const uint64_t lineage = wanted | uint64_t{1} << (r.first_node + row);
    if (place + 1 == end || (lineage & ~ordered_ancestors[place + 1]) != 0) continue;
    each_column([&](int i) { step(parent[i], key, node.decay, updates[i]); });
    passed = lineage;
  }
}

Recurrence recurrence_of(const DeltaNet& net, uint64_t path) {
  const DeltaNetShape& shape = net.shape;
  static_assert(kLimits.delta_key_dim <= kKeyDims && kLimits.delta_value_dim <= kMostGatedDims);
  return {net.rows.places.address,
          net.mixed.address,
          net.alphas.address,
          net.betas.address,
          net.decay.address,
          net.alpha_bias.address,
          net.state.as<const float4>().address,
          net.next_state.as<float4>().address,
          net.out.address,
          path,
          net.rows.count,
          net.rows.first_node,
          shape.key_heads,
          shape.value_heads,
          shape.key_dim,
          shape.value_dim,
          shape.tiled};
}

dim3 column_grid(const DeltaNetShape& shape) {
  return dim3(shape.value_heads, ceil_div(shape.value_dim, kDeltaColumns));
}

// A small tree's kernel can convolve its rows too.
bool can_convolve(const Convolution& c, const DeltaNet& net) {
  constexpr int kMostConvolvedRows = 16;  // With more, it saves no time.
  return !net.next_state && net.rows.count <= kMostConvolvedRows && net.rows.first_node == 0 && !c.gated && !c.bias &&
         c.taps == kUsualTaps;
}

}  // namespace

size_t delta_state_bytes(const DeltaNetShape& shape) {
  return sizeof(float) * shape.value_heads * shape.value_dim * kKeyDims;
}

void delta_block(Context& context, const Convolution* convolution, const DeltaNet& net, const Projection* projection) {
  Queue& queue = context.queue();
  const bool convolves = convolution != nullptr && can_convolve(*convolution, net);
  if (convolution != nullptr && !convolves) convolve(queue, *convolution);
  if (net.next_state) {
    queue.launch(delta_chain_kernel, column_grid(net.shape), kChainThreads, recurrence_of(net, 0),
                 kPromptNodes * sizeof(StagedNode));
  } else {
    const TreeStep tree{recurrence_of(net, 0), convolves ? convolving_of(*convolution) : Convolving{}};
    const int walkers = std::min(ceil_div(net.rows.count, 4), kMostWalkers);
    const size_t node_bytes = sizeof(StagedNode) + walkers * kDeltaColumns * sizeof(float);
    queue.launch(convolves ? delta_tree_kernel<true> : delta_tree_kernel<false>, column_grid(net.shape),
                 walkers * kWalkerThreads, tree, (net.rows.first_node + net.rows.count) * node_bytes);
  }
  const Gating gating{net.gates.address,   net.norm.address,
                      net.out.address,     net.rows.count * net.shape.value_heads,
                      net.shape.value_dim, 1 / sqrtf(net.shape.key_dim),
                      net.epsilon};
  if (projection == nullptr) return gate_heads(queue, gating);
  gate_and_project(context, gating, net.rows.count, *projection);
}

void advance_delta_nets(Queue& queue, std::span<const DeltaNet> nets, uint64_t path) {
  while (!nets.empty()) {
    Commits commits{};
    dim3 grid = column_grid(nets.front().shape);
    for (grid.z = 0; grid.z < std::min<size_t>(kMostCommits, nets.size()) && nets[grid.z].shape == nets.front().shape;
         ++grid.z) {
      commits.layers[grid.z] = recurrence_of(nets[grid.z], path);
    }
    queue.launch(delta_commit_kernel, grid, kChainThreads, commits, __builtin_popcountll(path) * sizeof(StagedNode));
    nets = nets.subspan(grid.z);
  }
}

}  // namespace coppice::cuda
