#pragma once

#include "backend/cuda/gating.cuh"

// What the kernels that prepare inputs, multiply them and apply experts tell each other. Structures that are a kernel's
// arguments have no padding, since the queue compares their bytes.
namespace coppice::cuda {

constexpr int kMostJobs = 4;
constexpr int kMostMaskedPairs = 1152;  // Enough for the usual draft vocabulary.

constexpr int kSlices = 8;  // A row's blocks are cut into this many runs, which are prepared and summed apart.

struct alignas(8) SliceNote {
  float scale;    // The power of two that its values must be multiplied by.
  float squares;  // Of its values as they came. A row is normalised only once it has been multiplied.
};

// Rows as a matrix wants them: times the norm's weights, rotated, rounded, and scaled to fit f16.
struct Operand {
  // [block][plane][row][4], each eight columns in the order of codecs.cuh. Planes 0 and 1 are the halves of a block;
  // for an f16 matrix, 2 and 3 hold what rounding them to f16 left over.
  // As integers, each four columns are a word of codes and then their scale.
  // Or swizzled: [group of rows][block][two planes][row][8]. Word w of a plane's uint4 t is then word t of the row's
  // uint4 (4 * (plane % 2) + w) ^ (row % 8).
  uint4* values;
  SliceNote* slices;  // [row][slice]
};

constexpr int kSwizzleBytes = 1024;  // Eight rows of a swizzled block. In shared memory they are aligned to this.

// One matrix, or a gate and an up matrix. Its unit of work is a pair of tiles: two neighbours, or one from each.
struct Job {
  uintptr_t tiles[2];   // For experts, counted from an expert's start. The second is the up matrix's.
  uintptr_t biases[2];  // The same, or 0.
  Operand input;
  float* out;
  size_t tile_bytes;
  int outputs;
  int first_block;  // The first of the thread blocks that work on it.
  float scale;
  float cap;
  int accumulate;
  Encoding encoding;
  bool gated;
  Activation activation;
  bool lone;      // Each tile stands for a pair, of which it is the first.
  int turns;      // The pairs that a thread block takes.
  uint32_t zero;  // For ReadOnceCopy.

  __host__ __device__ int pairs() const { return (outputs - 1) / (gated || lone ? kTileRows : 2 * kTileRows) + 1; }
};

Job plain_job(const MatrixLayout& layout, uintptr_t tiles, Operand input, float* out);

// Some of the routes that lead to one expert.
struct RouteGroup {
  int expert;
  int count;
};

struct Products {
  Job jobs[kMostJobs];
  int job_count;
  int blocks;      // Of columns.
  int input_rows;  // In the operands.
  int slice_blocks;
  int normed_cols;  // 0 without a norm.
  float epsilon;
  // For experts. Output row r belongs to route r, and takes input row r / routes_per_input.
  int routes_per_input;
  int group_size;
  int64_t integer_q4;  // As Card::integer_products.
  ExpertPlaces experts;
  const Route* routes;
  const RouteGroup* groups;  // If null, each route is a group.
  const int* members;        // [group][group_size]
  // If set, thread blocks take a pair each, and those that have a bit here do nothing.
  int leaves_out;
  uint32_t left_out[kMostMaskedPairs / 32];
  int swizzled_rows;  // If set, the operands are swizzled, in groups of that many rows.

  __device__ bool is_left_out(int block) const {
    return leaves_out != 0 && (left_out[block / 32] >> block % 32 & 1) != 0;
  }
};

__device__ inline const std::byte* expert_start(const ExpertPlaces& places, int expert) {
  if (expert >= places.count) return nullptr;
  return places.table != nullptr ? places.table[expert] : places.first + expert * places.stride;
}

constexpr int kNarrowGroup = 8;
constexpr int kWideGroup = 64;

// What else the launch that prepares inputs can do.
struct InputExtras {
  bool settles = false;  // No later kernel starts until those before it have ended.
  Gating gating{};       // For one matrix, if each warp has a whole head.
};

// Gives each of the matrices, which have the same columns, its operand, and tells `products` of the input. They say
// whether to swizzle. Operands last until the next call.
void prepare_inputs(Context& context, const Input& input, std::span<const Matrix* const> matrices, Operand* operands,
                    Products& products, const InputExtras& extras = {});
// Applies the jobs to all the input rows.
void multiply(Context& context, Products products);
// As prepare_inputs, which here always settles, and as multiply_groups, with the bits that ExpertPass::exact asks for.
// Groups have up to kNarrowGroup.
Operand prepare_exact_inputs(Context& context, const Input& input, const MatrixLayout& layout, Products& products);
void multiply_groups_exactly(Context& context, const Products& products, int groups);
// Applies them to that many groups of routes, whose size is 1 or one of the two above.
void multiply_groups(Context& context, Products products, int groups);

// What project and project_gated do if a matrix has output signs. The first takes at most kMostJobs projections.
void project_rotated(Context& context, const Input& input, std::span<const Projection> projections);
void project_rotated_gated(Context& context, const Input& input, const Matrix& gate, const Matrix& up,
                           Activation activation, float* out);

}  // namespace coppice::cuda
