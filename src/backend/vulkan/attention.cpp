#include "backend/gpu/path_bits.h"
#include "backend/vulkan/launches.h"

namespace coppice::vulkan {
namespace {

// More rows are no tree, and fill a GPU without each span having a workgroup of its own.
constexpr int kMostSpreadRows = 64;
constexpr int kPromptValueQueries = 2;  // More would take too many registers.

int padded_dims(const KvShape& shape) { return round_up(shape.head_dim, kDimRun); }

Kernel page_kernel(Shader shader, const KvShape& shape, int queries = 0, int group = 0, int value_queries = 0) {
  return {shader, {padded_dims(shape), shape.type == KvType::kQ8 ? 1 : 0, queries, group, value_queries}};
}

void turn_and_store(Queue& queue, const Attention& attention, Address turned_queries) {
  const KvShape& shape = attention.cache.shape;
  const int first_head = attention.keys ? 0 : 2 * shape.heads;
  const StoreArgs args{.table = address_of(attention.cache.table),
                       .places = address_of(attention.places),
                       .cos_sin = address_of(attention.cos_sin),
                       .queries = address_of(attention.queries),
                       .keys = address_of(attention.keys),
                       .values = address_of(attention.values),
                       .query_norm = address_of(attention.query_norm),
                       .key_norm = address_of(attention.key_norm),
                       .turned_queries = turned_queries,
                       .kv_heads = shape.heads,
                       .heads = attention.heads,
                       .dims = shape.head_dim,
                       .query_stride = shape.head_dim * (attention.gated ? 2 : 1),
                       .pairs = attention.rope_pairs,
                       .value_norm = attention.value_norm ? 1 : 0,
                       .first_head = first_head,
                       .epsilon = attention.epsilon};
  Kernel kernel = page_kernel(Shader::kStore, shape);
  kernel.aligned = in_fours(args.queries, args.keys, args.values, args.query_norm, args.key_norm, args.dims);
  queue.launch(kernel, {attention.rows, 2 * shape.heads + attention.heads - first_head}, args);
}

}  // namespace

size_t kv_page_bytes(const KvShape& shape) {
  const size_t dims = padded_dims(shape);
  return size_t{2} * shape.heads * kPageSlots * (shape.type == KvType::kQ8 ? dims + sizeof(float) : 2 * dims);
}

void rope_cos_sin(Queue& queue, DevicePtr<const float> frequencies, int pairs, DevicePtr<const RowPlace> places,
                  int rows, DevicePtr<float> cos_sin) {
  in_batches(rows, Queue::kMostGroups, [&](int first, int count) {
    queue.launch({Shader::kCosSin}, {count},
                 CosSinArgs{address_of(frequencies), row_address(places, first, 1),
                            row_address(cos_sin, first, size_t{2} * pairs), pairs});
  });
}

void attend(Launcher& launcher, const Attention& attention) {
  Queue& queue = launcher.queue();
  const KvShape& shape = attention.cache.shape;
  const size_t row_floats = static_cast<size_t>(attention.heads) * padded_dims(shape);
  const Address turned = launcher.scratch(Scratch::kQueries, sizeof(float) * attention.rows * row_floats);
  turn_and_store(queue, attention, turned);
  if (attention.heads == 0) return;

  const int group = attention.heads / shape.heads;
  const int block_heads = std::min(group, kMostQueries);
  const bool is_prompt = attention.rows > kMostSpreadRows;
  const int block_rows = attention.rows == 1 ? 1 : (is_prompt ? kPromptQueries : kMostQueries) / block_heads;
  const int queries = block_heads * block_rows;
  const Kernel kernel = is_prompt
                            ? page_kernel(Shader::kAttendPrompt, shape, kPromptQueries, group, kPromptValueQueries)
                            : page_kernel(Shader::kAttend, shape, queries, group, queries);
  // The windows of a workgroup's rows may start in different spans.
  const int reach = attention.window + attention.ahead + kMostSpreadRows;
  const int spans = std::min(ceil_div(attention.slots, kSpan), attention.window > 0 ? reach / kSpan + 2 : INT_MAX);
  const bool spreads = !is_prompt && spans > 1;
  const size_t partial_bytes = sizeof(float) * attention.heads * spans * (padded_dims(shape) + kFoldRoom);
  const double row_work = 4.0 * static_cast<double>(row_floats) * spans * kSpan;  // It is slower than a product.
  const double room = spreads ? static_cast<double>(kMostPartialBytes) / static_cast<double>(partial_bytes) : INFINITY;
  const auto fitting = static_cast<int>(std::min({room, queue.most_work() / row_work, 1.0 * attention.rows}));
  const int step = std::max(fitting == attention.rows ? fitting : fitting / block_rows * block_rows, 1);
  const Address partials = spreads ? launcher.scratch(Scratch::kPartials, step * partial_bytes) : 0;

  const size_t width = static_cast<size_t>(attention.heads) * shape.head_dim;
  in_batches(attention.rows, step, [&](int first, int rows) {
    const AttendArgs args{
        .table = address_of(attention.cache.table),
        .places = row_address(attention.places, first, 1),
        .turned_queries = turned + sizeof(float) * first * row_floats,
        .gates = attention.gated ? row_address(attention.queries + shape.head_dim, first, 2 * width) : 0,
        .sinks = address_of(attention.sinks),
        .partials = partials,
        .results = row_address(attention.out, first, width),
        .kv_heads = shape.heads,
        .heads = attention.heads,
        .dims = shape.head_dim,
        .rows = rows,
        .window = attention.window,
        .spans = spans,
        .scale = attention.scale};
    const Grid grid{shape.heads * ceil_div(group, block_heads), ceil_div(rows, block_rows),
                    spreads ? 2 * block_rows + spans : 1};
    queue.launch(kernel, grid, args, rows * row_work);
    if (!spreads) return;
    queue.launch(page_kernel(Shader::kFold, shape), {ceil_div(shape.head_dim, kStoreThreads), rows * attention.heads},
                 args);
  });
}

void compact_kv(Queue& queue, const KvPages& cache, int base, std::span<const int> path) {
  queue.launch(page_kernel(Shader::kCompact, cache.shape), {2 * cache.shape.heads},
               CompactArgs{address_of(cache.table), gpu::path_bits(path), cache.shape.heads, base});
}

}  // namespace coppice::vulkan
