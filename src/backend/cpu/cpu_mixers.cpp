#include <algorithm>
#include <array>
#include <bit>

#include "backend/cpu/cpu_backend.h"
#include "backend/host_kv.h"

// Attention, convolutions and the delta rule.
namespace coppice {
namespace {

constexpr size_t kScoreFloats = 128 << 10;  // Per thread, so that attention's scores stay in L2.
constexpr int kFewestQueries = 6;           // That share a reading of the KV, however long it is.
constexpr int kShortestSharedContext = 512;
constexpr int kFewestSharedDims = 32;
constexpr int kChannelsPerItem = 512;
constexpr int kMostTreeNodes = 64;

// Orders a tree's steps depth first. The state is copied only where the tree forks: a last child overwrites it.
class TreeWalk {
 public:
  TreeWalk(const NodeRows& rows, std::vector<DeltaStep>& steps) : first_node_(rows.first_node), steps_(steps) {
    for (int row = 0; row < rows.count; ++row) {
      uint64_t branch = rows.places.address[row].branch;
      for (int parent = 0; (branch &= branch - 1) != 0; parent = std::countr_zero(branch)) {
        children_[parent] |= uint64_t{1} << std::countr_zero(branch);
      }
    }
    visit(0, DeltaStep::kState, DeltaStep::kFirstSpare);
  }

 private:
  void visit(int node, int from, int to) {  // NOLINT(misc-no-recursion): as deep as the tree.
    steps_.push_back({node, node - first_node_, from, children_[node] == 0 ? DeltaStep::kNowhere : to});
    for (uint64_t left = children_[node]; left != 0; left &= left - 1) {
      visit(std::countr_zero(left), to, std::has_single_bit(left) ? to : to + 1);
    }
  }

  int first_node_;
  std::vector<DeltaStep>& steps_;
  std::array<uint64_t, kMostTreeNodes> children_{};
};

DeltaStep chain_step(int node, int row, bool first) {
  return {node, row, first ? DeltaStep::kState : DeltaStep::kNextState, DeltaStep::kNextState};
}

size_t score_stride_for(int slots) { return round_up(slots, kPageSlots) + kTileRows; }

}  // namespace

uint64_t CpuBackend::mixer_scratch_bytes(const DeviceInfo& device, const Workload& workload) {
  constexpr size_t kMostStateCopies = 64;  // One for each node of a tree.
  const size_t stride = score_stride_for(workload.context);
  const size_t scores = std::clamp(kScoreFloats, kFewestQueries * stride, kMaxKernelRows * stride);
  const size_t attention = scores + (kv_padded_dim(workload.extents.head_dim) + 1) * kMaxKernelRows;
  const size_t delta_net = kMostStateCopies * kStripCols * workload.extents.delta_key_dim +
                           size_t{kDeltaStepFloats} * device.chunk_rows + kStripCols;
  return device.threads * std::max(attention, delta_net) * sizeof(float);
}

void CpuBackend::attend(const Attention& attention) {
  const int kv_heads = attention.cache.shape.heads;
  const auto store = [&](int head, int /*thread*/) { kernels_.store_kv(attention, head); };
  if (attention.heads == 0) return pool().for_each(kv_heads, store);
  const int reach = attention.window + attention.ahead + std::max(attention.rows, kMostTreeNodes) + kPageSlots;
  const int seen = attention.window == 0 ? attention.slots : std::min(attention.slots, reach);

  // An item is some queries of one KV head: as many as can share a reading of it, while every thread has work.
  const size_t score_stride = score_stride_for(seen);
  const int queries = attention.rows * (attention.heads / kv_heads);
  const int most = std::clamp(static_cast<int>(kScoreFloats / score_stride), kFewestQueries, kMaxKernelRows);
  const int fewest_runs = ceil_div(queries, most);
  // With a long context and threads to spare, they share each item, and so none reads what another does.
  const int parts = seen < kShortestSharedContext ? 1 : pool().threads() / (kv_heads * fewest_runs);
  const int count = ceil_div(queries, parts > 1 ? fewest_runs : std::max(fewest_runs, pool().threads() / kv_heads));
  const int runs = ceil_div(queries, count);
  const int items = kv_heads * runs;
  const size_t padded = kv_padded_dim(attention.cache.shape.head_dim);
  const size_t floats = kMaxKernelRows + count * (score_stride + padded);
  auto* memory = reinterpret_cast<float*>(scratch(pool().threads() * floats * sizeof(float)));
  const auto item_at = [&](int index, int owner, int thread) {
    const int first = index % runs * count;
    float* totals = memory + owner * floats;
    return AttentionItem{
        index / runs, first,  std::min(count, queries - first),         totals + kMaxKernelRows + count * padded,
        score_stride, totals, memory + thread * floats + kMaxKernelRows};
  };

  const bool stores_first = runs > 1 || parts > 1;
  if (attention.keys && stores_first) pool().for_each(kv_heads, store);
  if (parts <= 1) {
    return pool().for_each(items, [&](int index, int thread) {
      if (attention.keys && !stores_first) kernels_.store_kv(attention, index);
      kernels_.attend(attention, item_at(index, thread, thread), AttentionStep::kAll, 0, 1);
    });
  }
  const int value_parts = std::clamp(static_cast<int>(padded) / kFewestSharedDims, 1, parts);
  for (const auto& shared : {std::pair{AttentionStep::kScore, parts},
                             {AttentionStep::kWeigh, std::min(parts, count)},
                             {AttentionStep::kAddValues, value_parts}}) {
    const int ways = shared.second;
    pool().for_each(items * ways, [&](int index, int thread) {
      kernels_.attend(attention, item_at(index / ways, index / ways, thread), shared.first, index % ways, ways);
    });
  }
}

void CpuBackend::convolve(const Convolution& convolution) {
  pool().for_each(ceil_div(convolution.channels, kChannelsPerItem), [&](int item, int /*thread*/) {
    kernels_.convolve(convolution, item * kChannelsPerItem,
                      std::min((item + 1) * kChannelsPerItem, convolution.channels));
  });
}

void CpuBackend::delta_net(const DeltaNet& net) {
  steps_.clear();
  if (net.next_state) {
    for (int row = 0; row < net.rows.count; ++row) steps_.push_back(chain_step(row, row, row == 0));
  } else {
    const TreeWalk walk(net.rows, steps_);
  }
  run_delta_steps(net);
}

void CpuBackend::advance_delta_net(const DeltaNet& net, std::span<const int> path) {
  steps_.clear();
  for (const int node : path) steps_.push_back(chain_step(node, -1, steps_.empty()));
  run_delta_steps(net);
}

void CpuBackend::run_delta_steps(const DeltaNet& net) {
  const int spares = std::max(std::ranges::max(steps_, {}, &DeltaStep::to).to + 1 - DeltaStep::kFirstSpare, 0);
  const size_t factors = round_up(steps_.size() * kDeltaStepFloats, size_t{kStripCols});
  const size_t floats = factors + static_cast<size_t>(spares) * kStripCols * net.shape.key_dim;
  auto* memory = reinterpret_cast<float*>(scratch(pool().threads() * floats * sizeof(float)));
  pool().for_each(net.shape.value_heads, [&](int head, int thread) {
    float* own = memory + thread * floats;
    kernels_.delta_head(net, head, steps_.data(), static_cast<int>(steps_.size()), own, own + factors);
  });
}

}  // namespace coppice
