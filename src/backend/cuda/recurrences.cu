#include "backend/cuda/device.h"
#include "backend/cuda/kernel.cuh"

namespace coppice::cuda {
namespace {

constexpr int kConvolutionThreads = 256;

struct Convolving {
  const RowPlace* places;
  const float* weights;
  const float* bias;
  const float* projected;
  const float* history;
  float* inputs;
  float* out;
  int first_node;
  int channels;
  int taps;
  int gated;
};

__global__ void convolve_kernel(const Convolving c) {
  constexpr int kAtOnce = 4;
  const size_t channels = c.channels;
  const int channel = min(blockIdx.y * kConvolutionThreads + threadIdx.x, c.channels - 1);
  for (int tap = 0; tap < c.taps && blockIdx.x == 0 && channel % 8 == 0; ++tap) {
    prefetch(c.weights + tap * channels + channel);
    if (tap > 0) prefetch(c.history + (tap - 1) * channels + channel);
  }
  uint64_t branch = c.places[blockIdx.x].branch;
  await_earlier_kernels();
  if (blockIdx.y * kConvolutionThreads + threadIdx.x >= channels) return;
  const auto projected = [&](int row) { return c.projected + row * channels * (c.gated ? 3 : 1) + channel; };
  // Nodes below 0 are the history's. This pass's inputs are read at their source, since others are yet to store them.
  int node = c.first_node + blockIdx.x;
  float own = 0;
  float sum = c.bias != nullptr ? c.bias[channel] : 0;
#pragma unroll 1
  for (int newest = c.taps - 1; newest >= 0; newest -= kAtOnce) {
    float values[kAtOnce];
    float gates[kAtOnce];
    float weights[kAtOnce];
    COPPICE_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      const float* source = node >= c.first_node ? projected(node - c.first_node)
                            : node >= 0          ? c.inputs + node * channels + channel
                                                 : c.history + (c.taps - 1 + node) * channels + channel;
      values[i] = i <= newest ? *source : 0;
      gates[i] = i <= newest && c.gated && node >= c.first_node ? source[2 * channels] : 1;
      weights[i] = i <= newest ? c.weights[(newest - i) * channels + channel] : 0;
      if (branch != 0) branch ^= uint64_t{1} << node;
      node = branch != 0 ? highest_bit(branch) : node - 1;
    }
    if (newest == c.taps - 1) own = values[0] * gates[0];
    COPPICE_UNROLL
    for (int i = 0; i < kAtOnce; ++i) sum = fmaf(values[i] * gates[i], weights[i], sum);
  }
  c.inputs[(c.first_node + blockIdx.x) * channels + channel] = own;
  c.out[blockIdx.x * channels + channel] = sum * (c.gated ? projected(blockIdx.x)[channels] : sigmoid(sum));
}

// A head's state is [value dim][kKeyDims]. Its columns evolve apart, and each stays in the registers of a few lanes.
constexpr int kKeyDims = 128;
constexpr int kColumnLanes = 8;
constexpr int kLaneQuads = kKeyDims / kColumnLanes / 4;
constexpr int kDeltaWarps = 8;
constexpr int kDeltaColumns = kDeltaWarps * kWarp / kColumnLanes;
constexpr int kPromptNodes = 32;  // Staged at a time.
constexpr int kTreeNodes = 64;
static_assert(kDeltaColumns == kWarp);

struct Recurrence {
  const RowPlace* places;
  const float* mixed;
  const float* alphas;
  const float* betas;
  const float* decay;
  const float* alpha_bias;
  const float4* state;
  float4* next_state;
  float* out;
  uint64_t path;  // If set, the nodes to step through, with no results.
  int rows;
  int first_node;
  int key_heads;
  int value_heads;
  int key_dim;
  int value_dim;
  int64_t tiled;
};

// What a step needs of a node, for one thread block.
struct StagedNode {
  float4 query[kKeyDims / 4];
  float4 key[kKeyDims / 4];
  float values[kDeltaColumns];
  float decay;
  float beta;
};

struct Column {
  float4 quads[kLaneQuads];
};

__device__ Column lane_part(const float4* vector) {
  Column part;
  COPPICE_UNROLL
  for (int i = 0; i < kLaneQuads; ++i) part.quads[i] = vector[i * kColumnLanes + threadIdx.x % kColumnLanes];
  return part;
}

__device__ float dot(const Column& a, const Column& b) {
  float4 sums{};
  COPPICE_UNROLL
  for (int i = 0; i < kLaneQuads; ++i) {
    const float4 x = a.quads[i];
    const float4 y = b.quads[i];
    sums = {fmaf(x.x, y.x, sums.x), fmaf(x.y, y.y, sums.y), fmaf(x.z, y.z, sums.z), fmaf(x.w, y.w, sums.w)};
  }
  return lane_sum<kColumnLanes>((sums.x + sums.y) + (sums.z + sums.w));
}

__device__ Column stepped(const Column& state, const StagedNode& node) {
  const Column key = lane_part(node.key);
  const float decay = node.decay;
  const float update = node.beta * fmaf(-decay, dot(key, state), node.values[threadIdx.x / kColumnLanes]);
  Column next;
  COPPICE_UNROLL
  for (int i = 0; i < kLaneQuads; ++i) {
    const float4 k = key.quads[i];
    const float4 s = state.quads[i];
    next.quads[i] = {fmaf(k.x, update, s.x * decay), fmaf(k.y, update, s.y * decay), fmaf(k.z, update, s.z * decay),
                     fmaf(k.w, update, s.w * decay)};
  }
  return next;
}

// Stages the nodes from `first`, or else those of the path. Each warp has a few on their way at once.
__device__ __forceinline__ void stage_nodes(const Recurrence& r, int first, int count, StagedNode* staged_nodes) {
  constexpr int kAtOnce = 4;
  const int head = blockIdx.x;
  const int key_head = r.tiled ? head % r.key_heads : head / (r.value_heads / r.key_heads);
  const int key_width = r.key_heads * r.key_dim;
  const int column = blockIdx.y * kDeltaColumns + lane_index();
  const auto node_at = [&](int index) -> size_t { return r.path != 0 ? nth_bit(r.path, index) : first + index; };
  if (const int index = kDeltaWarps * kWarp - 1 - threadIdx.x; index < count) {
    const size_t at = node_at(index) * r.value_heads + head;
    const float alpha = r.alphas[at] + r.alpha_bias[head];
    const float rate = r.decay[head];
    staged_nodes[index].beta = sigmoid(r.betas[at]);
    staged_nodes[index].decay = expf(rate * (alpha > 30 ? alpha : log1pf(expf(alpha))));
  }
#pragma unroll 1
  for (int base = warp_index(); base < count; base += kAtOnce * kDeltaWarps) {
    float vectors[kAtOnce][2][kKeyDims / kWarp];
    float values[kAtOnce];
    COPPICE_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      const int index = base + i * kDeltaWarps;
      if (index >= count) break;
      const size_t node = node_at(index);
      const float* mixed = r.mixed + node * (2 * key_width + r.value_heads * r.value_dim);
      COPPICE_UNROLL
      for (int j = 0; j < 8; ++j) {
        const int dim = j % 4 * kWarp + lane_index();
        vectors[i][j / 4][j % 4] = dim < r.key_dim ? mixed[j / 4 * key_width + key_head * r.key_dim + dim] : 0;
      }
      values[i] = column < r.value_dim ? mixed[2 * key_width + head * r.value_dim + column] : 0;
    }
    COPPICE_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      if (base + i * kDeltaWarps >= count) break;
      StagedNode& node = staged_nodes[base + i * kDeltaWarps];
      COPPICE_UNROLL
      for (int part = 0; part < 2; ++part) {
        float squares = 0;
        for (const float value : vectors[i][part]) squares = fmaf(value, value, squares);
        const float scale = rsqrtf(lane_sum(squares) + 1e-6F);
        auto* unit = reinterpret_cast<float*>(part == 0 ? node.query : node.key);
        COPPICE_UNROLL
        for (int j = 0; j < kKeyDims / kWarp; ++j) unit[j * kWarp + lane_index()] = vectors[i][part][j] * scale;
      }
      node.values[lane_index()] = values[i];
    }
  }
}

__device__ int own_column() { return blockIdx.y * kDeltaColumns + threadIdx.x / kColumnLanes; }

// Columns beyond the last repeat it.
__device__ size_t state_offset(const Recurrence& r) {
  return (size_t{blockIdx.x} * r.value_dim + min(own_column(), r.value_dim - 1)) * (kKeyDims / 4);
}

__device__ Column await_state(const Recurrence& r) {
  const float4* column = r.state + state_offset(r);
  prefetch(column + threadIdx.x % kColumnLanes * kLaneQuads);
  prefetch(r.decay + blockIdx.x);
  prefetch(r.alpha_bias + blockIdx.x);
  await_earlier_kernels();
  return lane_part(column);
}

__device__ void store_reading(const Recurrence& r, int row, const Column& state, const StagedNode& node) {
  const float reading = dot(lane_part(node.query), state);
  if (threadIdx.x % kColumnLanes != 0 || own_column() >= r.value_dim) return;
  r.out[(static_cast<size_t>(row) * r.value_heads + blockIdx.x) * r.value_dim + own_column()] = reading;
}

// Steps through a prompt or a path, and keeps the state.
__global__ void __launch_bounds__(kDeltaWarps* kWarp) delta_chain_kernel(const __grid_constant__ Recurrence r) {
  extern __shared__ StagedNode staged_nodes[];
  Column state = await_state(r);
  const int nodes = r.path != 0 ? __popcll(r.path) : r.rows;
  const int step = r.path != 0 ? nodes : kPromptNodes;
#pragma unroll 1
  for (int first = 0; first < nodes; first += step) {
    const int count = min(step, nodes - first);
    stage_nodes(r, first, count, staged_nodes);
    __syncthreads();
    if (r.path != 0) {
      for (int i = 0; i < count; ++i) state = stepped(state, staged_nodes[i]);
      break;
    }
#pragma unroll 4
    for (int i = 0; i < count; ++i) {
      state = stepped(state, staged_nodes[i]);
      store_reading(r, first + i, state, staged_nodes[i]);
    }
    __syncthreads();
  }
  if (own_column() >= r.value_dim) return;
  COPPICE_UNROLL
  for (int i = 0; i < kLaneQuads; ++i) {
    r.next_state[state_offset(r) + i * kColumnLanes + threadIdx.x % kColumnLanes] = state.quads[i];
  }
}

// Visits a tree's rows depth first by their parents, a share of them for each z of the grid. It steps on from the last
// parent's state where it can, and otherwise again from the root.
__global__ void __launch_bounds__(kDeltaWarps* kWarp, 2) delta_tree_kernel(const __grid_constant__ Recurrence r) {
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
  const int first = r.rows * blockIdx.z / gridDim.z;
  const int end = r.rows * (blockIdx.z + 1) / gridDim.z;
  const Column root = await_state(r);
  stage_nodes(r, 0, r.first_node + r.rows, staged_nodes);
  __syncthreads();
  Column parent = root;
  uint64_t passed = 0;
#pragma unroll 1
  for (int place = first; place < end; ++place) {
    const int row = ordered_rows[place];
    const uint64_t wanted = ordered_ancestors[place];
    if ((passed & ~wanted) != 0) parent = root, passed = 0;
#pragma unroll 1
    for (uint64_t left = wanted & ~passed; left != 0; left &= left - 1)
      parent = stepped(parent, staged_nodes[lowest_bit(left)]);
    passed = wanted;
    const StagedNode& node = staged_nodes[r.first_node + row];
    const Column state = stepped(parent, node);
    store_reading(r, row, state, node);
    const uint64_t lineage = wanted | uint64_t{1} << (r.first_node + row);
    if (ordered_ancestors[place + 1] == lineage) parent = state, passed = lineage;
  }
}

struct Gating {
  const float* gates;
  const float* norm;
  float* out;
  int heads;  // Of all rows.
  int dims;
  float scale;
  float epsilon;
};

// One warp for each head of each row.
__global__ void gate_kernel(const Gating g) {
  prefetch_floats(g.norm, g.dims);
  await_earlier_kernels();
  const size_t head = blockIdx.x * kDeltaWarps + warp_index();
  if (head >= g.heads) return;
  constexpr int kMostEach = 8;
  float values[kMostEach];
  float factors[kMostEach];
  float gates[kMostEach];
  COPPICE_UNROLL
  for (int i = 0; i < kMostEach; ++i) {
    const int dim = i * kWarp + lane_index();
    values[i] = dim < g.dims ? g.out[head * g.dims + dim] * g.scale : 0;
    gates[i] = dim < g.dims ? g.gates[head * g.dims + dim] : 0;
    factors[i] = dim < g.dims ? g.norm[dim] : 0;
  }
  float squares = 0;
  for (const float value : values) squares = fmaf(value, value, squares);
  const float rms = rms_scale(lane_sum(squares), g.dims, g.epsilon);
  COPPICE_UNROLL
  for (int i = 0; i < kMostEach; ++i) {
    const int dim = i * kWarp + lane_index();
    if (dim < g.dims) g.out[head * g.dims + dim] = values[i] * rms * factors[i] * gates[i] * sigmoid(gates[i]);
  }
}

void launch_recurrence(Queue& queue, const DeltaNet& net, uint64_t path, int node_count) {
  const DeltaNetShape& shape = net.shape;
  check_at_most(shape.key_dim, kKeyDims, "the width of a DeltaNet key");
  check_at_most(shape.value_dim, 8 * kWarp, "the width of a DeltaNet value");
  queue.launch(
      net.next_state ? delta_chain_kernel : delta_tree_kernel,
      dim3(shape.value_heads, ceil_div(shape.value_dim, kDeltaColumns), !net.next_state && net.rows.count > 6 ? 2 : 1),
      kDeltaWarps * kWarp,
      {net.rows.places.address, net.mixed.address, net.alphas.address, net.betas.address, net.decay.address,
       net.alpha_bias.address, net.state.as<const float4>().address, net.next_state.as<float4>().address,
       net.out.address, path, net.rows.count, net.rows.first_node, shape.key_heads, shape.value_heads, shape.key_dim,
       shape.value_dim, shape.tiled},
      node_count * sizeof(StagedNode));
}

}  // namespace

void convolve(Queue& queue, const Convolution& c) {
  queue.launch(convolve_kernel, dim3(c.rows.count, ceil_div(c.channels, kConvolutionThreads)), kConvolutionThreads,
               {c.rows.places.address, c.weights.address, c.bias.address, c.projected.address, c.history.address,
                c.inputs.address, c.out.address, c.rows.first_node, c.channels, c.taps, c.gated});
}

size_t delta_state_bytes(const DeltaNetShape& shape) {
  return sizeof(float) * shape.value_heads * shape.value_dim * kKeyDims;
}

void delta_net(Queue& queue, const DeltaNet& net) {
  launch_recurrence(queue, net, 0, net.next_state ? kPromptNodes : net.rows.first_node + net.rows.count);
  const int heads = net.rows.count * net.shape.value_heads;
  queue.launch(gate_kernel, ceil_div(heads, kDeltaWarps), kDeltaWarps * kWarp,
               {net.gates.address, net.norm.address, net.out.address, heads, net.shape.value_dim,
                1 / sqrtf(net.shape.key_dim), net.epsilon});
}

void advance_delta_net(Queue& queue, const DeltaNet& net, uint64_t path) {
  DeltaNet rowless = net;
  rowless.rows = {};
  launch_recurrence(queue, rowless, path, __builtin_popcountll(path));
}

}  // namespace coppice::cuda
