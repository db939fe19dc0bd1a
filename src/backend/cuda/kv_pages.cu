#include "backend/cuda/kv_pages.cuh"

namespace coppice::cuda {
namespace {

struct Turning {
  const float* frequencies;
  const RowPlace* places;
  float* cos_sin;
  int64_t pairs;
};

__global__ void cos_sin_kernel(const Turning t) {
  await_earlier_kernels();
  float* out = t.cos_sin + 2 * t.pairs * blockIdx.x;
  for (int i = threadIdx.x; i < t.pairs; i += blockDim.x) {
    sincosf(t.places[blockIdx.x].position * t.frequencies[i], &out[t.pairs + i], &out[i]);
  }
}

struct Storing {
  KvLayout cache;
  const RowPlace* places;
  const float* cos_sin;
  const float* queries;
  const float* keys;
  const float* values;
  const float* query_norm;
  const float* key_norm;
  __half* split_queries;
  int heads;
  int query_stride;
  int pairs;
  int value_norm;
  float epsilon;
  int first_head;  // Past the keys and values, if there are none to store.
};

// One thread block for each head of each row's keys, values and queries, and a thread for each dimension.
__global__ void __launch_bounds__(kMostHeadDim) store_kernel(const Storing s) {
  __shared__ float head_values[kMostHeadDim];
  __shared__ float warp_results[2][kMostHeadDim / kWarp];
  const KvLayout& cache = s.cache;
  const size_t row = blockIdx.x;
  const int head = s.first_head + blockIdx.y;
  const int dim = threadIdx.x;
  const int query_head = head - 2 * cache.heads;
  const bool is_query = query_head >= 0;
  const bool is_value = !is_query && head >= cache.heads;
  const float* norm = is_query ? s.query_norm : is_value ? nullptr : s.key_norm;
  const float* source = is_query
                            ? s.queries + (row * s.heads + query_head) * s.query_stride
                            : (is_value ? s.values : s.keys) + (row * cache.heads + head % cache.heads) * cache.dims;
  const float weight = norm != nullptr && dim < cache.dims ? norm[dim] : 1;
  prefetch_floats(s.cos_sin + 2 * s.pairs * row, 2 * s.pairs);
  // Attention's kernels follow places to pages early, which is safe once all that came before this one has ended.
  await_earlier_kernels(true);
  let_next_kernel_start();
  const int slot = read_early(&s.places[row].slot);
  std::byte* stored = is_query ? nullptr : cache.vector(head, slot);

  const bool rotates = !is_value && dim < 2 * s.pairs;
  const int pair = dim < s.pairs ? dim : dim - s.pairs;
  const float cosine = rotates ? s.cos_sin[2 * s.pairs * row + pair] : 1;
  const float sine = rotates ? s.cos_sin[2 * s.pairs * row + s.pairs + pair] : 0;
  float value = dim < cache.dims ? source[dim] : 0;
  if (norm != nullptr || (is_value && s.value_norm)) {
    value =
        value * rms_scale(lane_sum(of_warps(lane_sum(value * value), warp_results[0])), cache.dims, s.epsilon) * weight;
  }
  head_values[dim] = value;
  __syncthreads();
  if (rotates) value = value * cosine + (dim < s.pairs ? -head_values[dim + s.pairs] : head_values[pair]) * sine;

  const float clamped = fminf(fmaxf(value, -kLargestHalf), kLargestHalf);
  const __half high = __float2half_rn(clamped);
  if (is_query) {
    __half* out = s.split_queries + (row * s.heads + query_head) * 2 * cache.padded_dims;
    out[dim] = high;
    out[cache.padded_dims + dim] = __float2half_rn(clamped - __half2float(high));
  } else if (cache.element_bytes == 2) {
    reinterpret_cast<__half*>(stored)[dim] = high;
  } else {
    const float largest = fmaxf(lane_max(of_warps(lane_max(fabsf(value)), warp_results[1])), 1e-30F);
    reinterpret_cast<int8_t*>(stored)[dim] = static_cast<int8_t>(__float2int_rn(value * (127 / largest)));
    if (dim == 0) *cache.scale(head, slot) = largest / 127;
  }
}

struct Compaction {
  KvLayout cache;
  uint64_t path;
  int64_t base;
};

// One thread block for each head of the keys and values, and a thread for each 16 bytes.
__global__ void compact_kernel(const Compaction c) {
  await_earlier_kernels();
  int to = c.base;
  for (uint64_t path = c.path; path != 0; path &= path - 1, ++to) {
    const int from = c.base + lowest_bit(path);
    if (from == to) continue;
    reinterpret_cast<uint4*>(c.cache.vector(blockIdx.x, to))[threadIdx.x] =
        reinterpret_cast<const uint4*>(c.cache.vector(blockIdx.x, from))[threadIdx.x];
    if (c.cache.element_bytes == 1 && threadIdx.x == 0)
      *c.cache.scale(blockIdx.x, to) = *c.cache.scale(blockIdx.x, from);
  }
}

}  // namespace

size_t kv_page_bytes(const KvShape& shape) {
  const KvLayout layout = kv_layout({shape, {}});
  return layout.page_vectors() * (layout.vector_bytes() + (shape.type == KvType::kQ8 ? sizeof(float) : 0));
}

void rope_cos_sin(Queue& queue, const float* frequencies, int pairs, const RowPlace* places, int rows, float* cos_sin) {
  queue.launch(cos_sin_kernel, rows, 4 * kWarp, {frequencies, places, cos_sin, pairs});
}

void store_heads(Queue& queue, const Attention& a, __half* queries) {
  const KvLayout cache = kv_layout(a.cache);
  const int first_head = a.keys ? 0 : 2 * cache.heads;
  queue.launch(store_kernel, dim3(a.rows, 2 * cache.heads + a.heads - first_head), cache.padded_dims,
               {cache, a.places.address, a.cos_sin.address, a.queries.address, a.keys.address, a.values.address,
                a.query_norm.address, a.key_norm.address, queries, a.heads, cache.dims * (a.gated ? 2 : 1),
                a.rope_pairs, a.value_norm, a.epsilon, first_head});
}

void compact_kv(Queue& queue, const KvPages& cache, int base, uint64_t path) {
  const KvLayout layout = kv_layout(cache);
  queue.launch(compact_kernel, 2 * layout.heads, layout.vector_bytes() / sizeof(uint4), {layout, path, base});
}

}  // namespace coppice::cuda
