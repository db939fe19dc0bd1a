#include "backend/cuda/device.h"
#include "backend/cuda/products.cuh"

namespace coppice::cuda {
namespace {

constexpr int kRouteWarps = 4;
constexpr int kMostExperts = 4096;
constexpr int kMostRoutesAtOnce = 16384;  // Bounds the scratch, which has a row of results for each.
constexpr int kGroupingThreads = 512;
constexpr int kCombineThreads = 256;

// Orders as the floats do, and is never 0.
__device__ uint32_t rank_key(float value) { return max(ordered(value), 1U); }

// One warp for each row. Lane i comes to hold the row's i-th best expert.
__global__ void route_kernel(const Routing routing) {
  extern __shared__ uint32_t all_keys[];
  prefetch_floats(routing.selection_bias.address, routing.experts);
  prefetch_floats(routing.expert_scales.address, routing.experts);
  await_earlier_kernels();
  const int row = blockIdx.x * kRouteWarps + warp_index();
  if (row >= routing.rows) return;
  const float* logits = routing.logits.address + static_cast<size_t>(row) * routing.experts;
  const float* bias = routing.selection_bias.address;
  uint32_t* keys = all_keys + warp_index() * routing.experts;
#pragma unroll 4
  for (int expert = lane_index(); expert < routing.experts; expert += kWarp) {
    const float logit = logits[expert];
    keys[expert] = rank_key(bias == nullptr ? logit : (routing.sigmoid ? sigmoid(logit) : logit) + bias[expert]);
  }
  int own = 0;
  for (int pick = 0; pick < routing.active; ++pick) {
    uint32_t best_key = 0;
    int best = 0;
    for (int expert = lane_index(); expert < routing.experts; expert += kWarp) {
      if (keys[expert] > best_key) best_key = keys[expert], best = expert;
    }
    best = __reduce_min_sync(kAllLanes, best_key == __reduce_max_sync(kAllLanes, best_key) ? best : INT_MAX);
    if (best % kWarp == lane_index()) keys[best] = 0;
    if (pick == lane_index()) own = best;
  }

  const bool has_route = lane_index() < routing.active;
  const float own_scale = routing.expert_scales.address != nullptr ? routing.expert_scales.address[own] : 1;
  const float largest = __shfl_sync(kAllLanes, logits[own], 0);
  const auto score = [&](int expert) {
    return routing.sigmoid ? sigmoid(logits[expert]) : expf(logits[expert] - largest);
  };
  const float weight = has_route ? score(own) : 0;
  float total = lane_sum(weight);
  if (routing.sigmoid) {
    total = routing.renormalize ? total + 1e-6F : 1;
  } else if (!routing.renormalize) {
    total = 0;
    for (int expert = lane_index(); expert < routing.experts; expert += kWarp) total += score(expert);
    total = lane_sum(total);
  }
  int place = 0;
  for (int pick = 0; pick < routing.active; ++pick) place += __shfl_sync(kAllLanes, own, pick) < own ? 1 : 0;
  if (has_route)
    routing.routes.address[row * routing.active + place] = {own, weight * (routing.scale / total * own_scale)};
}

struct Grouping {
  ExpertPlaces experts;
  const Route* routes;
  RouteGroup* groups;
  int* members;
  int route_count;
  int group_count;  // Those that are not needed are left empty.
  int64_t group_size;
};

// Sorts routes into groups by expert. Which group a route lands in is left to chance, and changes no result.
__global__ void group_kernel(const Grouping g) {
  extern __shared__ int expert_places[];  // First each expert's count of routes, then its next place in `members`.
  __shared__ int groups_used;
  const int size = static_cast<int>(g.group_size);
  for (int expert = threadIdx.x; expert < g.experts.count; expert += blockDim.x) expert_places[expert] = 0;
  if (threadIdx.x == 0) groups_used = 0;
  await_earlier_kernels();
  __syncthreads();
  for (int i = threadIdx.x; i < g.route_count; i += blockDim.x) {
    if (expert_start(g.experts, g.routes[i].expert) != nullptr) atomicAdd(&expert_places[g.routes[i].expert], 1);
  }
  __syncthreads();
  for (int expert = threadIdx.x; expert < g.experts.count; expert += blockDim.x) {
    const int count = expert_places[expert];
    const int first = atomicAdd(&groups_used, (count + size - 1) / size);
    for (int i = 0; i * size < count; ++i) g.groups[first + i] = {expert, min(size, count - i * size)};
    expert_places[expert] = first * size;
  }
  __syncthreads();
  for (int i = groups_used + threadIdx.x; i < g.group_count; i += blockDim.x) g.groups[i] = {0, 0};
  for (int i = threadIdx.x; i < g.route_count; i += blockDim.x) {
    const int expert = g.routes[i].expert;
    if (expert_start(g.experts, expert) != nullptr) g.members[atomicAdd(&expert_places[expert], 1)] = i;
  }
}

struct Combination {
  ExpertPlaces experts;
  const Route* routes;
  const float* results;  // [routes][width]
  float* out;
  size_t apart_stride;  // If set, how far apart the sums for a row's routes lie.
  int active;
  int width;
};

__global__ void combine_kernel(const Combination c) {
  await_earlier_kernels();
  const int col = blockIdx.y * kCombineThreads + threadIdx.x;
  if (col >= c.width) return;
  float* out = c.out + size_t{blockIdx.x} * c.width + col;
  const size_t first = size_t{blockIdx.x} * c.active;
  if (c.apart_stride != 0) {
    for (int i = 0; i < c.active; ++i) {
      const Route route = c.routes[first + i];
      if (expert_start(c.experts, route.expert) == nullptr) continue;
      out[i * c.apart_stride] += c.results[(first + i) * c.width + col] * route.weight;
    }
    return;
  }
  float sum = *out;
#pragma unroll 8
  for (int i = 0; i < c.active; ++i) {
    const Route route = c.routes[first + i];
    const float result = c.results[(first + i) * c.width + col];
    if (expert_start(c.experts, route.expert) != nullptr) sum += result * route.weight;
  }
  *out = sum;
}

// Fills in how the routes are grouped, and returns how many groups there may be.
int group_routes(Context& context, int rows, int route_count, Products& products) {
  products.group_size = 1;
  if (rows == 1) return route_count;
  const auto experts = static_cast<int>(products.experts.count);
  products.group_size = route_count >= 2 * kNarrowGroup * experts && rows > 32 ? kWideGroup : kNarrowGroup;
  const int count = std::min(route_count, experts + route_count / products.group_size);
  auto* groups = reinterpret_cast<RouteGroup*>(
      context.scratch(Scratch::kGroups, count * (sizeof(RouteGroup) + products.group_size * sizeof(int))));
  auto* members = reinterpret_cast<int*>(groups + count);
  context.queue().launch(group_kernel, 1, kGroupingThreads,
                         {products.experts, products.routes, groups, members, route_count, count, products.group_size},
                         experts * sizeof(int));
  products.groups = groups;
  products.members = members;
  return count;
}

void apply_to_rows(Context& context, const ExpertPass& pass, const ExpertPlaces& places, size_t first_row, int rows) {
  const ExpertLayout& layout = pass.layout;
  const int width = layout.in.cols;
  const int route_count = rows * pass.active;
  auto* hidden =
      reinterpret_cast<float*>(context.scratch(Scratch::kHidden, sizeof(float) * route_count * layout.in.rows));
  auto* results = reinterpret_cast<float*>(context.scratch(Scratch::kPartials, sizeof(float) * route_count * width));
  Products products{};
  products.job_count = 1;
  products.experts = places;
  products.routes = pass.routes.address + first_row * pass.active;
  const int groups = group_routes(context, rows, route_count, products);

  const auto start_job = [&](const Input& input, const MatrixLayout* matrix, size_t offset, float* out) -> Job& {
    Operand operand{};
    prepare_inputs(context, input, {&matrix, 1}, &operand, products);
    products.routes_per_input = route_count / input.rows;
    return products.jobs[0] = plain_job(*matrix, offset, operand, out);
  };
  Job& gated = start_job({pass.input.values + first_row * width, rows, pass.input.norm, pass.input.epsilon}, &layout.in,
                         0, hidden);
  gated.tiles[1] = layout.up_offset;
  gated.gated = true;
  gated.activation = pass.activation;
  multiply_groups(context, products, groups);
  start_job({{hidden}, route_count}, &layout.down, layout.down_offset, results);
  multiply_groups(context, products, groups);
  context.queue().launch(combine_kernel, dim3(rows, ceil_div(width, kCombineThreads)), kCombineThreads,
                         {places, products.routes, results, pass.out.address + first_row * width,
                          pass.apart ? static_cast<size_t>(pass.input.rows) * width : 0, pass.active, width});
}

}  // namespace

void route(Queue& queue, const Routing& routing) {
  check_at_most(routing.active, kWarp, "the experts that a token uses");
  check_at_most(routing.experts, kMostExperts, "a layer's experts");
  queue.launch(route_kernel, ceil_div(routing.rows, kRouteWarps), kRouteWarps * kWarp, routing,
               sizeof(uint32_t) * kRouteWarps * routing.experts);
}

void apply_experts(Context& context, const ExpertPass& pass, const ExpertPlaces& places) {
  const int most_rows = kMostRoutesAtOnce / pass.active;
  for (int first = 0; first < pass.input.rows; first += most_rows) {
    apply_to_rows(context, pass, places, first, std::min(most_rows, pass.input.rows - first));
  }
}

}  // namespace coppice::cuda
