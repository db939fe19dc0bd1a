#include <algorithm>
#include <array>
#include <utility>

#include "backend/cpu/cpu_backend.h"
#include "format/rotation.h"

// Matrix products, for dense blocks and for experts.
namespace coppice {
namespace {

constexpr size_t kMaxFusedProducts = 4;
constexpr size_t kItemBytes = 16 << 10;        // Weights per item: about a microsecond, so threads end together.
constexpr size_t kReadAheadBytes = 128 << 10;  // Half of the smallest L2. More gains nothing.
constexpr size_t kMostExpertPairs = 96;        // Of row and expert at a time, so that their inputs stay in L2.

bool takes_same_input(const Matrix& a, const Matrix& b) {
  return a.layout.rotation == b.layout.rotation && a.layout.encoding == b.layout.encoding &&
         a.input_signs.address == b.input_signs.address;
}

KernelMatrix for_kernel(const Matrix& matrix) {
  return {matrix.tiles.address, matrix.bias.address, matrix.output_signs.address};
}

KernelMatrix expert_part(const std::byte* start, size_t offset, size_t bias_offset) {
  return {start + offset, bias_offset == 0 ? nullptr : reinterpret_cast<const float*>(start + bias_offset), nullptr};
}

int tiles_per_item(const Kernels& kernels, const Product& product) {
  if (product.encoding == Encoding::kF16) return kF16PanelTiles;
  return round_up(static_cast<int>(ceil_div(kItemBytes, product.tile_bytes)),
                  product.matrix.output_signs != nullptr ? kGroupTiles : kernels.int8_tiles);
}

int item_count(const Kernels& kernels, const Product& product) {
  return ceil_div(product.outputs, kTileRows * tiles_per_item(kernels, product));
}

// Those with a wanted output, in order. None if all outputs are wanted.
void list_wanted_items(const Kernels& kernels, const Projection& projection, const Product& product,
                       std::vector<int>& items) {
  items.assign(projection.wanted_count > 0 ? item_count(kernels, product) : 0, -1);
  const int outputs = kTileRows * tiles_per_item(kernels, product);
  for (const int output : std::span(projection.wanted, projection.wanted_count))
    items[output / outputs] = output / outputs;
  std::erase(items, -1);
}

void run_item(const Kernels& kernels, const Product& product, int item) {
  const int tiles = tiles_per_item(kernels, product);
  kernels.multiply(product, item * tiles, std::min((item + 1) * tiles, ceil_div(product.outputs, kTileRows)));
}

// The first weights of so many items from this one.
CacheWarmer start_of_items(const Kernels& kernels, const Product& product, int item, int count) {
  const size_t item_bytes = tiles_per_item(kernels, product) * product.tile_bytes;
  const bool is_gated = product.gate.tiles != nullptr;
  return {{product.matrix.tiles + item * item_bytes, is_gated ? product.gate.tiles + item * item_bytes : nullptr},
          static_cast<ptrdiff_t>(std::min(count * item_bytes, kReadAheadBytes / (is_gated ? 2 : 1)))};
}

// Puts rows into the form that the products of one layout read.
class RowPreparer {
 public:
  RowPreparer(const Kernels& kernels, const MatrixLayout& layout, const float* input_signs = nullptr)
      : kernels_(kernels), layout_(layout), input_signs_(input_signs), codes_(code_traits(layout.encoding)) {
    if (layout.rotation) signs_ = rotation_factors(*layout.rotation);
  }

  // A multiple of a cache line.
  size_t row_bytes() const {
    const size_t block = layout_.encoding == Encoding::kF16 ? kBlockCols * sizeof(float) : sizeof(InputBlock);
    return round_up(layout_.blocks() * block, size_t{64});
  }

  // Row `row` of the input becomes row `index` of the `count` at `out`.
  void prepare(const Input& input, size_t row, std::byte* out, int index, int count) const {
    const InputRow source{input.values.address + row * layout_.cols,
                          layout_.cols,
                          input.norm.address,
                          input.epsilon,
                          input_signs_,
                          layout_.rotation ? signs_.data() : nullptr,
                          codes_.fills_bytes(),
                          codes_.group,
                          codes_.centre};
    if (layout_.encoding == Encoding::kF16) {
      kernels_.float_row(source, reinterpret_cast<float*>(out + index * row_bytes()));
    } else {
      kernels_.quantize_row(source, reinterpret_cast<InputBlock*>(out), index, count);
    }
  }

 private:
  const Kernels& kernels_;
  const MatrixLayout& layout_;
  const float* input_signs_;
  CodeTraits codes_;
  std::array<float, kBlockCols> signs_{};
};

// The next of the fewest equal batches that `left` rows make.
int batch_rows(int left) { return ceil_div(left, ceil_div(left, kMaxKernelRows)); }

}  // namespace

Product CpuBackend::product_of(const MatrixLayout& layout, KernelMatrix matrix) const {
  Product product{};
  product.encoding = layout.encoding;
  product.outputs = layout.rows;
  product.blocks = layout.blocks();
  product.tile_bytes = layout.tile_bytes();
  product.matrix = matrix;
  product.one_stream = one_stream_;
  return product;
}

// An input is largest as floats.
uint64_t CpuBackend::product_scratch_bytes(const Workload& workload) {
  const auto row_bytes = [](int cols) { return round_up<uint64_t>(cols, kBlockCols) * sizeof(float); };
  const uint64_t pairs = workload.expert_width > 0 ? kMostExpertPairs + kMaxKernelRows : 0;
  return std::max(
      kMaxKernelRows * row_bytes(workload.extents.columns),
      pairs * (row_bytes(std::max(workload.width, workload.expert_width)) + row_bytes(workload.expert_width)));
}

void CpuBackend::project(const Input& input, std::span<const Projection> projections) {
  while (!projections.empty()) {
    const Matrix& first = *projections.front().matrix;
    std::array<Product, kMaxFusedProducts> products{};
    std::array<RowTarget, kMaxFusedProducts> first_rows{};
    size_t count = 0;
    for (const Projection& next : projections) {
      if (count == products.size() || !takes_same_input(first, *next.matrix)) break;
      if (count > 0 && projections.front().wanted_count > 0) break;
      products[count] = product_of(next.matrix->layout, for_kernel(*next.matrix));
      products[count].accumulate = next.accumulate;
      products[count].cap = next.cap;
      first_rows[count++] = {next.out.address, next.scale};
    }
    list_wanted_items(kernels_, projections.front(), products.front(), wanted_items_);
    multiply(input, first, std::span(products).first(count), first_rows, wanted_items_);
    projections = projections.subspan(count);
  }
}

void CpuBackend::project_gated(const Input& input, const Matrix& gate, const Matrix& up, Activation activation,
                               DevicePtr<float> out) {
  Product product = product_of(up.layout, for_kernel(up));
  product.gate = for_kernel(gate);
  product.activation = activation;
  multiply(input, up, {&product, 1}, std::array{RowTarget{out.address, 1}});
}

// With many rows the arithmetic hides the reading of the weights, so a prompt simply takes one sweep per batch.
void CpuBackend::multiply(const Input& input, const Matrix& first, std::span<Product> products,
                          std::span<const RowTarget> first_rows, std::span<const int> only_items) {
  const RowPreparer preparer(kernels_, first.layout, first.input_signs.address);
  std::array<int, kMaxFusedProducts + 1> first_items{};
  for (size_t i = 0; i < products.size(); ++i) first_items[i + 1] = first_items[i] + item_count(kernels_, products[i]);
  targets_.resize(kMaxFusedProducts * kMaxKernelRows);
  for (int first_row = 0, rows = 0; first_row < input.rows; first_row += rows) {
    rows = batch_rows(input.rows - first_row);
    std::byte* prepared = scratch(rows * preparer.row_bytes());
    for_each_row(rows, first.layout.cols,
                 [&](int row) { preparer.prepare(input, first_row + row, prepared, row, rows); });
    for (size_t i = 0; i < products.size(); ++i) {
      RowTarget* targets = &targets_[i * kMaxKernelRows];
      for (int row = 0; row < rows; ++row) {
        const size_t at = static_cast<size_t>(first_row + row) * products[i].outputs;
        targets[row] = {first_rows[i].out + at, first_rows[i].scale};
      }
      products[i].input = prepared;
      products[i].rows = rows;
      products[i].targets = targets;
    }
    const int items = only_items.empty() ? first_items[products.size()] : static_cast<int>(only_items.size());
    pool().for_each(items, [&, loop = ++loops_](int index, int thread) {
      const int item = only_items.empty() ? index : only_items[index];
      size_t i = 0;
      while (item >= first_items[i + 1]) ++i;
      if (ReadAhead& ahead = read_aheads_[thread]; ahead.begins(loop) && first_row == 0) {
        ahead.note(first.tiles.address,
                   start_of_items(kernels_, products[i], item - first_items[i], ceil_div(items, pool().threads())));
        pool().warm_when_idle(thread, ahead.expected());
      }
      run_item(kernels_, products[i], item - first_items[i]);
    });
  }
}

void CpuBackend::apply_experts(const ExpertPass& pass, std::span<const ExpertWeights> experts) {
  const auto row_of = [&](int pair) { return pair / pass.active; };
  jobs_.clear();
  pairs_.clear();
  if (experts.empty()) return;
  // Each expert's routes are chained, in ascending order.
  first_routes_.assign(std::ranges::max(experts, {}, &ExpertWeights::expert).expert + 1, -1);
  next_routes_.resize(static_cast<size_t>(pass.input.rows) * pass.active);
  for (int pair = static_cast<int>(next_routes_.size()); pair-- > 0;) {
    const int expert = pass.routes.address[pair].expert;
    if (expert < std::ssize(first_routes_)) next_routes_[pair] = std::exchange(first_routes_[expert], pair);
  }
  for (const auto& [expert, start] : experts) {
    expert_pairs_.clear();
    for (int pair = first_routes_[expert]; pair >= 0; pair = next_routes_[pair]) expert_pairs_.push_back(pair);
    for (std::span<const int> left = expert_pairs_; !left.empty();) {
      const int rows = batch_rows(static_cast<int>(left.size()));
      const int first = static_cast<int>(pairs_.size());
      pairs_.insert(pairs_.end(), left.begin(), left.begin() + rows);
      left = left.subspan(rows);
      const auto same_rows = std::ranges::find_if(jobs_, [&](const ExpertJob& job) {
        return std::ranges::equal(std::span(pairs_).subspan(job.first, job.rows),
                                  std::span(pairs_).subspan(first, rows), {}, row_of, row_of);
      });
      jobs_.push_back({start.address, first, rows, static_cast<int>(same_rows - jobs_.begin())});
      if (pairs_.size() >= kMostExpertPairs) run_expert_jobs(pass);
    }
  }
  run_expert_jobs(pass);
}

void CpuBackend::run_expert_jobs(const ExpertPass& pass) {
  if (jobs_.empty()) return;
  const ExpertLayout& layout = pass.layout;
  const RowPreparer inputs(kernels_, layout.in);
  const RowPreparer hiddens(kernels_, layout.down);
  const int pairs = static_cast<int>(pairs_.size());
  const size_t hidden_width = layout.in.rows;
  const size_t row_bytes = std::max(inputs.row_bytes(), hiddens.row_bytes());
  std::byte* prepared = scratch(pairs * (row_bytes + hidden_width * sizeof(float)));
  auto* hidden = reinterpret_cast<float*>(prepared + pairs * row_bytes);
  const auto for_each_pair = [&](int cols, const auto& body) {
    for_each_row(pairs, cols,
                 [&](int pair) { body(*(std::ranges::upper_bound(jobs_, pair, {}, &ExpertJob::first) - 1), pair); });
  };
  const auto aimed = [&](Product product, const ExpertJob& job, const ExpertJob& input_job) {
    product.input = prepared + input_job.first * row_bytes;
    product.rows = job.rows;
    product.targets = &targets_[job.first];
    return product;
  };
  targets_.resize(std::max(targets_.size(), pairs_.size()));

  for_each_pair(pass.input.rows == 1 ? 0 : layout.in.cols, [&](const ExpertJob& job, int pair) {
    targets_[pair] = {hidden + pair * hidden_width, 1};
    if (&job != &jobs_[job.input_job]) return;
    inputs.prepare(pass.input, pairs_[pair] / pass.active, prepared + job.first * row_bytes, pair - job.first,
                   job.rows);
  });
  Product up = product_of(layout.in, {});
  up.activation = pass.activation;
  const int up_items = item_count(kernels_, up);
  Product down = product_of(layout.down, expert_part(jobs_.front().weights, layout.down_offset, 0));
  down.accumulate = true;
  const int down_items = item_count(kernels_, down);
  pool().for_each(static_cast<int>(jobs_.size()) * up_items, [&, loop = ++loops_](int item, int thread) {
    if (const int threads = pool().threads(); read_aheads_[thread].begins(loop))
      pool().warm_when_idle(thread,
                            start_of_items(kernels_, down, down_items * thread / threads, down_items / threads));
    const ExpertJob& job = jobs_[item / up_items];
    Product product = aimed(up, job, jobs_[job.input_job]);
    product.gate = expert_part(job.weights, 0, layout.gate_bias_offset);
    product.matrix = expert_part(job.weights, layout.up_offset, layout.up_bias_offset);
    run_item(kernels_, product, item % up_items);
  });

  for_each_pair(layout.down.cols, [&](const ExpertJob& job, int pair) {
    const size_t row = pairs_[pair] / pass.active + (pass.apart ? pairs_[pair] % pass.active * pass.input.rows : 0);
    targets_[pair] = {pass.out.address + row * layout.down.rows, pass.routes.address[pairs_[pair]].weight};
    hiddens.prepare({{hidden}, pairs}, pair, prepared + job.first * row_bytes, pair - job.first, job.rows);
  });
  // An item takes its outputs through every expert in turn, so that no two threads add to one value.
  pool().for_each(down_items, [&, loop = ++loops_](int item, int thread) {
    if (ReadAhead& ahead = read_aheads_[thread]; ahead.begins(loop)) pool().warm_when_idle(thread, ahead.expected());
    for (const ExpertJob& job : jobs_) {
      Product product = aimed(down, job, job);
      product.matrix = expert_part(job.weights, layout.down_offset, layout.down_bias_offset);
      run_item(kernels_, product, item);
    }
  });
  jobs_.clear();
  pairs_.clear();
}

}  // namespace coppice
