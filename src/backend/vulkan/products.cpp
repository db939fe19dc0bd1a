#include "backend/vulkan/products.h"

#include <bit>
#include <utility>

#include "format/tiles.h"

namespace coppice::vulkan {
namespace {

constexpr int kFewestWideRows = 96;
constexpr int kFewestWideTiles = 16;  // Fewer would leave most of a GPU idle.
constexpr int kProductQuads = kProductThreads / 4;
constexpr int kMostRowsAtOnce = 2048;
constexpr int kReadingWork = 8;  // Reading a weight takes as long as about this many multiply-adds.

template <class Block>
constexpr int scales_of() {
  if (kHasTileHeader<Block>) return kZeroPointScales;
  if (requires { &Block::biases; }) return kAffineScales;
  return requires { &Block::factors; }
  ? kFactorScales : kCentredScales;
}

// Cooperative matrices take a level less its zero as signed bytes, which leaves no room for a bias.
bool uses_matrices(const Traits& traits, const MatrixLayout& layout) {
  return traits.products == Products::kMatrices && layout.encoding != Encoding::kF16 &&
         tile_kernel(Shader::kProduct, layout).constants[2] != kAffineScales;
}

Companies companies_of(const MatrixLayout& layout, int rows) {
  if (rows >= kFewestWideRows && layout.tiles() >= kFewestWideTiles) return {kWideRows};
  return {static_cast<int>(std::bit_ceil<unsigned>(std::min(rows, kMostProductRows)))};
}

// So that no launch has too much work, nor the scratch too many rows.
int rows_at_once(const Queue& queue, double row_work, size_t row_bare_bytes) {
  const auto fitting = static_cast<int>(std::min(queue.most_work() / row_work, 1.0 * kMostRowsAtOnce));
  const int rows = std::min(fitting, static_cast<int>(kMostBareSumBytes / std::max<size_t>(row_bare_bytes, 1)));
  return rows >= kWideRows ? rows / kWideRows * kWideRows : std::max(rows, 1);
}

double weights_of(const Matrix& matrix) { return 1.0 * matrix.layout.rows * matrix.layout.cols; }

Input some_of(Input input, int first, int count, size_t cols) {
  input.values = input.values + first * cols;
  input.rows = count;
  return input;
}

size_t bare_bytes(const Matrix& matrix, int rows) {
  return matrix.output_signs ? sizeof(float) * rows * matrix.layout.rows : 0;
}

// One matrix, or a gate and its up matrix, with what becomes of their sums.
struct Product {
  std::array<const Matrix*, 2> matrices;
  Projection result;
  int activation = kNoActivation;
  Companies companies{};
  Address prepared = 0;
  Address bare_sums = 0;  // If the outputs are rotated: room for each matrix's, in turn.

  const Matrix& first() const { return *matrices.front(); }
  int sides() const { return activation == kNoActivation ? 1 : 2; }
};

ProductArgs plain_arguments(const Product& product, int rows) {
  ProductArgs args{};
  args.prepared = product.prepared;
  args.rows = rows;
  args.activation = kNoActivation;
  args.scale = 1;
  return args;
}

void launch_product(Launcher& launcher, const Product& product, int rows) {
  const Projection& result = product.result;
  ProductArgs args = plain_arguments(product, rows);
  for (int side = 0; side < product.sides(); ++side) {
    args.tiles[side] = address_of(product.matrices.at(side)->tiles);
    args.biases[side] = address_of(product.matrices.at(side)->bias);
  }
  args.results = address_of(result.out);
  args.activation = product.activation;
  args.accumulate = result.accumulate ? 1 : 0;
  args.scale = result.scale;
  args.cap = result.cap;
  multiply(launcher, product.first().layout, product.companies, args);
}

void launch_bare_products(Launcher& launcher, const Product& product, int rows) {
  ProductArgs args = plain_arguments(product, rows);
  for (int side = 0; side < product.sides(); ++side) {
    const Matrix& matrix = *product.matrices.at(side);
    args.tiles[0] = address_of(matrix.tiles);
    args.results = product.bare_sums + side * bare_bytes(matrix, rows);
    if (side > 0) launcher.queue().beside();
    multiply(launcher, matrix.layout, product.companies, args);
  }
}

void rotate_outputs(Queue& queue, const Product& product, int rows) {
  const Projection& result = product.result;
  const int outputs = product.first().layout.rows;
  RotateArgs args{
      {},           {},        {}, address_of(result.out), outputs, product.activation, result.accumulate ? 1 : 0,
      result.scale, result.cap};
  for (int side = 0; side < product.sides(); ++side) {
    const Matrix& matrix = *product.matrices.at(side);
    args.sums[side] = product.bare_sums + side * bare_bytes(matrix, rows);
    args.signs[side] = address_of(matrix.output_signs);
    args.biases[side] = address_of(matrix.bias);
  }
  const bool aligned = in_fours(args.signs[0], args.signs[1], args.biases[0], args.biases[1], args.results);
  queue.launch({Shader::kRotate, {}, aligned}, {ceil_div(outputs, 16 * kThreads), rows}, args);
}

// A level prepares the rows in each way that is needed, the next has all the products, and a third may rotate some.
void run_products(Launcher& launcher, const Input& input, std::span<Product> products, const DeltaNet* net) {
  Queue& queue = launcher.queue();
  std::vector<Preparation> ways;
  std::vector<size_t> starts = {0};
  size_t all_bare_bytes = 0;
  for (Product& product : products) {
    product.companies = companies_of(product.first().layout, input.rows);
    const Preparation way(product.first(), launcher.traits(), product.companies);
    const size_t index = std::ranges::find(ways, way) - ways.begin();
    if (index == ways.size()) {
      ways.push_back(way);
      starts.push_back(starts.back() + way.bytes(input.rows));
    }
    product.prepared = starts[index];
    all_bare_bytes += product.sides() * bare_bytes(product.first(), input.rows);
  }
  const Address prepared = launcher.scratch(Scratch::kPrepared, starts.back());
  Address bare_sums = launcher.scratch(Scratch::kBareSums, all_bare_bytes);

  for (size_t index = 0; index < ways.size(); ++index) {
    if (index > 0) queue.beside();
    ways[index].launch(queue, input, prepared + starts[index], net);
  }
  for (Product& product : products) {
    product.prepared += prepared;
    if (product.first().output_signs) product.bare_sums = bare_sums;
    bare_sums += product.sides() * bare_bytes(product.first(), input.rows);
    if (&product != products.data()) queue.beside();
    (product.bare_sums != 0 ? launch_bare_products : launch_product)(launcher, product, input.rows);
  }
  for (bool is_first = true; const Product& product : products) {
    if (product.bare_sums == 0) continue;
    if (!std::exchange(is_first, false)) queue.beside();
    rotate_outputs(queue, product, input.rows);
  }
}

void run_in_batches(Launcher& launcher, const Input& input, const std::vector<Product>& products, const DeltaNet* net) {
  double row_work = 1;
  size_t row_bare_bytes = 0;
  for (const Product& product : products) {
    row_work = std::max(row_work, product.sides() * weights_of(product.first()));
    row_bare_bytes += product.sides() * bare_bytes(product.first(), 1);
  }
  in_batches(input.rows, rows_at_once(launcher.queue(), row_work, row_bare_bytes), [&](size_t first, int count) {
    const size_t cols = products.front().first().layout.cols;
    std::vector<Product> own = products;
    for (Product& product : own) product.result.out = product.result.out + first * product.first().layout.rows;
    DeltaNet own_net = net != nullptr ? *net : DeltaNet{};
    if (net != nullptr) own_net.gates = net->gates + first * cols;
    run_products(launcher, some_of(input, static_cast<int>(first), count, cols), own,
                 net != nullptr ? &own_net : nullptr);
  });
}

}  // namespace

Kernel tile_kernel(Shader shader, const MatrixLayout& layout) {
  if (layout.encoding == Encoding::kF16) return {shader, {16, kBlockCols, kCentredScales, kNoTable, sizeof(F16Block)}};
  const int table = layout.encoding == Encoding::kIq4   ? kIq4Table
                    : layout.encoding == Encoding::kFp4 ? kFp4Table
                                                        : kNoTable;
  return visit_block_type(layout.encoding, [&]<class Block>(BlockType<Block>) {
    return Kernel{shader, {Block::kBits, Block::kGroup, scales_of<Block>(), table, sizeof(Block)}};
  });
}

Preparation::Preparation(const Matrix& matrix, const Traits& traits, const Companies& companies)
    : cols_(matrix.layout.cols),
      form_(matrix.layout.encoding == Encoding::kF16                          ? kFloatInputs
            : traits.products == Products::kPortable && companies.is_narrow() ? kHalfInputs
                                                                              : kByteInputs),
      interleave_(companies.is_narrow() ? kNarrowInterleave : 1),
      by_pairs_(code_traits(matrix.layout.encoding).fills_bytes()),
      rotation_(matrix.layout.rotation),
      signs_(address_of(matrix.input_signs)) {}

size_t Preparation::bytes(int rows) const {
  const size_t parts = form_ == kByteInputs ? 5 : form_ == kHalfInputs ? 9 : 16;
  return 16 * parts * rows * round_up(ceil_div(cols_, kBlockCols), interleave_);
}

void Preparation::launch(Queue& queue, const Input& input, Address prepared, const DeltaNet* net) const {
  PrepareArgs args{};
  args.values = address_of(input.values);
  args.norm = address_of(input.norm);
  args.signs = signs_;
  args.prepared = prepared;
  args.rotation = rotation_.value_or(0);
  args.rotated = rotation_ ? 1 : 0;
  args.by_pairs = by_pairs_ ? 1 : 0;
  args.interleave = interleave_;
  args.cols = cols_;
  args.epsilon = input.epsilon;
  if (net != nullptr) {
    args.gates = address_of(net->gates);
    args.head_norm = address_of(net->norm);
    args.epsilon = net->epsilon;
    args.head_dims = net->shape.value_dim;
    args.head_scale = head_scale(net->shape);
  }
  const int groups = ceil_div(cols_, 16 * kThreads);
  const Kernel kernel{
      Shader::kPrepare,
      {form_, input.norm ? 1 : 0, signs_ != 0 ? 1 : 0, net != nullptr ? 1 : 0, input.norm && groups > 1 ? 1 : 0},
      in_fours(args.values, args.norm, args.signs, args.gates, args.head_norm, cols_)};
  queue.launch(kernel, {groups, input.rows}, args);
}

void multiply(Launcher& launcher, const MatrixLayout& layout, const Companies& companies, ProductArgs args) {
  const int sides = args.activation == kNoActivation ? 1 : 2;
  args.tile_bytes = static_cast<int>(layout.tile_bytes());
  args.blocks = layout.blocks();
  const int steps = args.blocks * (layout.encoding == Encoding::kF16 ? 2 : 1);
  // As few as leave each no more steps than the most slices would. They fix the order of a row's sum.
  args.slices = ceil_div(steps, ceil_div(steps, kProductQuads / sides));
  args.outputs = layout.rows;
  const bool has_dots = launcher.traits().products != Products::kPortable && layout.encoding != Encoding::kF16;
  Kernel kernel = tile_kernel(has_dots ? Shader::kDotProduct : Shader::kProduct, layout);
  kernel.aligned = in_fours(args.results, args.biases[0], args.biases[1], args.outputs);
  kernel.constants[5] = companies.size;
  kernel.constants[6] = companies.is_routed ? 1 : 0;
  int own_tiles = kProductQuads / args.slices;
  if (!companies.is_narrow()) {
    own_tiles = kWideTiles;
    kernel.shader = has_dots ? Shader::kWideDotProduct : Shader::kWideProduct;
  }
  if (!companies.is_narrow() && uses_matrices(launcher.traits(), layout)) {
    const auto [m, n, k, lanes] = launcher.context().adapter().matrices.value();
    kernel.shader = Shader::kMatrixProduct;
    std::ranges::copy(std::array{m, n, k, lanes}, &kernel.constants[8]);
    kernel.subgroup_size = lanes;
  }
  const int count = companies.is_routed ? args.rows : ceil_div(args.rows, companies.size);
  const Grid grid{count, ceil_div(layout.tiles(), own_tiles / sides)};
  const double work = 1.0 * sides * layout.rows * layout.cols * std::max(count * companies.size, kReadingWork);
  launcher.queue().launch(kernel, grid, args, work);
}

void project(Launcher& launcher, const Input& input, std::span<const Projection> projections, const DeltaNet* net) {
  std::vector<Product> products;
  for (const Projection& projection : projections) products.push_back({{projection.matrix}, projection});
  run_in_batches(launcher, input, products, net);
}

void project_gated(Launcher& launcher, const Input& input, const Matrix& gate, const Matrix& up, Activation activation,
                   DevicePtr<float> out) {
  run_in_batches(launcher, input, {{{&gate, &up}, {&gate, out}, static_cast<int>(activation)}}, nullptr);
}

}  // namespace coppice::vulkan
