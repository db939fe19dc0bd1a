#include "backend/cuda/products.cuh"

namespace coppice::cuda {
namespace {

constexpr int kGroupingThreads = 512;
constexpr int kCombineThreads = 256;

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
  size_t apart_stride;  // How far apart the sums for a row's routes lie, if they do.
  int active;
  int width;
  int64_t clears;  // `out` counts as 0.
};

template <bool Apart>
__global__ void combine_kernel(const Combination c) {
  constexpr int kAtOnce = 8;
  const size_t first = size_t{blockIdx.x} * c.active;
  const Route route = read_early(c.routes + first + min(lane_index(), c.active - 1));
  const unsigned present =
      __ballot_sync(kAllLanes, lane_index() < c.active && expert_start(c.experts, route.expert) != nullptr);
  const int col = blockIdx.y * kCombineThreads + threadIdx.x;
  const bool is_inside = col < c.width;
  float* out = c.out + size_t{blockIdx.x} * c.width + col;
  const float* results = c.results + first * c.width + col;
  await_earlier_kernels();
  float sum = c.clears || !is_inside ? 0 : *out;
#pragma unroll 1
  for (int base = 0; base < c.active; base += kAtOnce) {
    const unsigned taken = is_inside ? present >> base : 0;
    float values[kAtOnce];
    COPPICE_UNROLL
    for (int i = 0; i < kAtOnce; ++i) values[i] = (taken >> i & 1) != 0 ? results[(base + i) * c.width] : 0;
    COPPICE_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      const float weighted = values[i] * __shfl_sync(kAllLanes, route.weight, base + i);
      if (Apart && (taken >> i & 1) != 0) out[(base + i) * c.apart_stride] += weighted;
      sum += (taken >> i & 1) != 0 ? weighted : 0;
    }
  }
  if (!Apart && is_inside) *out = sum;
}

// Fills in how the routes are grouped, and returns how many groups there may be.
int group_routes(Context& context, int rows, int route_count, bool exact, Products& products) {
  products.group_size = 1;
  if (rows == 1) return route_count;
  const auto experts = static_cast<int>(products.experts.count);
  products.group_size = route_count >= 2 * kNarrowGroup * experts && rows > 32 && !exact ? kWideGroup : kNarrowGroup;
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

void apply_to_rows(Context& context, const ExpertPass& pass, const ExpertPlaces& places, size_t first_row, int rows,
                   bool clears) {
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
  const int groups = group_routes(context, rows, route_count, pass.exact, products);

  const auto start_job = [&](const Input& input, const MatrixLayout* matrix, size_t offset, float* out) -> Job& {
    Operand operand{};
    const Matrix any_expert{*matrix, {}, {}};
    if (pass.exact) {
      operand = prepare_exact_inputs(context, input, *matrix, products);
    } else {
      prepare_inputs(context, input, std::array{&any_expert}, &operand, products, {.settles = out == hidden});
    }
    products.routes_per_input = route_count / input.rows;
    return products.jobs[0] = plain_job(*matrix, offset, operand, out);
  };
  // The first inputs settle, since the kernels after them read the routes and groups early.
  Job& gated = start_job({pass.input.values + first_row * width, rows, pass.input.norm, pass.input.epsilon}, &layout.in,
                         0, hidden);
  const auto multiply_job = [&] {
    pass.exact ? multiply_groups_exactly(context, products, groups) : multiply_groups(context, products, groups);
  };
  context.await_uploads();
  gated.tiles[1] = layout.up_offset;
  gated.biases[0] = layout.gate_bias_offset;
  gated.biases[1] = layout.up_bias_offset;
  gated.gated = true;
  gated.activation = pass.activation;
  multiply_job();
  Job& down = start_job({{hidden}, route_count}, &layout.down, layout.down_offset, results);
  down.biases[0] = down.biases[1] = layout.down_bias_offset;
  multiply_job();
  context.queue().launch(pass.apart ? combine_kernel<true> : combine_kernel<false>,
                         dim3(rows, ceil_div(width, kCombineThreads)), kCombineThreads,
                         {places, products.routes, results, pass.out.address + first_row * width,
                          static_cast<size_t>(pass.input.rows) * width, pass.active, width, clears});
}

}  // namespace

void apply_experts(Context& context, const ExpertPass& pass, const ExpertPlaces& places) {
  const int most_rows = kMostRoutesAtOnce / pass.active;
  for (int first = 0; first < pass.input.rows; first += most_rows) {
    apply_to_rows(context, pass, places, first, std::min(most_rows, pass.input.rows - first), places.table == nullptr);
  }
}

}  // namespace coppice::cuda
