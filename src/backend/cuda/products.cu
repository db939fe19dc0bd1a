#include <algorithm>

#include "backend/cuda/product_parts.cuh"

namespace coppice::cuda {
namespace {

// Those of f16 are not counted, since few of them fit in a warpgroup kernel's ring.
int packed_pairs(const MatrixLayout& layout, int pair_outputs) {
  return layout.encoding == Encoding::kF16 ? 0 : ceil_div(layout.rows, pair_outputs);
}

bool rotates_outputs(const Projection& projection) { return static_cast<bool>(projection.matrix->output_signs); }

bool lists(const Projection& projection) { return projection.wanted_count > 0; }

// Marks the pairs with no wanted output. The jobs are those of the projections, from the last to the first.
void leave_out_unwanted(Products& products, std::span<const Projection> projections) {
  if (!std::ranges::any_of(projections, lists) || products.input_rows > kMostNarrowRows ||
      share_out(products, 1) > kMostMaskedPairs) {
    return;
  }
  products.leaves_out = 1;
  for (int index = products.job_count; const Projection& projection : projections) {
    const Job& job = products.jobs[--index];
    for (int block = job.first_block; lists(projection) && block < job.first_block + job.pairs(); ++block) {
      products.left_out[block / 32] |= 1U << block % 32;
    }
    for (const unsigned output : std::span(projection.wanted, projection.wanted_count)) {
      const unsigned block = job.first_block + output / (2 * kTileRows);
      products.left_out[block / 32] &= ~(1U << block % 32);
    }
  }
}

void project_together(Context& context, const Input& input, std::span<const Projection> some,
                      const Gating& gating = {}) {
  const Matrix* matrices[kMostJobs] = {};
  int pairs = 0;
  for (size_t i = 0; i < some.size(); ++i) {
    matrices[i] = some[i].matrix;
    pairs += packed_pairs(matrices[i]->layout, 2 * kTileRows);
  }
  Operand operands[kMostJobs] = {};
  Products products{};
  products.job_count = static_cast<int>(some.size());
  if (std::ranges::none_of(some, lists)) products.swizzled_rows = warpgroup_rows(context, input.rows, pairs);
  prepare_inputs(context, input, {matrices, some.size()}, operands, products, {.gating = gating});
  for (size_t i = 0; i < some.size(); ++i) {
    // The last come first: they tend to be small matrices in wide encodings, whose thread blocks take longest.
    Job& job = products.jobs[some.size() - 1 - i];
    const Matrix& matrix = *some[i].matrix;
    job = plain_job(matrix.layout, reinterpret_cast<uintptr_t>(matrix.tiles.address), operands[i], some[i].out.address);
    job.biases[0] = job.biases[1] = reinterpret_cast<uintptr_t>(matrix.bias.address);
    job.scale = some[i].scale;
    job.cap = some[i].cap;
    job.accumulate = some[i].accumulate;
  }
  leave_out_unwanted(products, some);
  multiply(context, products);
}

}  // namespace

Job plain_job(const MatrixLayout& layout, uintptr_t tiles, Operand input, float* out) {
  return {{tiles, tiles}, {}, input, out, layout.tile_bytes(), layout.rows, 0, 1, 0, 0, layout.encoding, false, {},
          false,          1,  0};
}

void multiply(Context& context, Products products) {
  if (products.swizzled_rows > 0) return launch_warpgroups(context, products);
  const int rows = products.input_rows;
  const int wide_groups = ceil_div(rows, kWideGroup);
  if (rows > kMostNarrowRows && 2 * wide_groups * share_out(products, kWidePairs) >= context.multiprocessors()) {
    return launch_wide(context.queue(), products, wide_groups);
  }
  launch_narrow(context, products, rows, ceil_div(rows, kMostNarrowRows));
}

void multiply_groups(Context& context, Products products, int groups) {
  if (products.group_size == kWideGroup) return launch_wide(context.queue(), products, groups);
  launch_narrow(context, products, products.group_size, groups);
}

void project(Context& context, const Input& input, std::span<const Projection> projections) {
  for (size_t first = 0; first < projections.size(); first += kMostJobs) {
    const auto some = projections.subspan(first, std::min<size_t>(kMostJobs, projections.size() - first));
    if (std::ranges::any_of(some, rotates_outputs)) {
      project_rotated(context, input, some);
    } else {
      project_together(context, input, some);
    }
  }
}

void gate_and_project(Context& context, const Gating& gating, int rows, const Projection& projection) {
  const Input input{{gating.values}, rows};
  if (gating.dims == kGatedRun && projection.matrix->layout.cols % (kSlices * kGatedRun) == 0 &&
      !rotates_outputs(projection) && reinterpret_cast<uintptr_t>(gating.values) % sizeof(float4) == 0) {
    return project_together(context, input, {&projection, 1}, gating);
  }
  gate_heads(context.queue(), gating);
  project(context, input, {&projection, 1});
}

void project_gated(Context& context, const Input& input, const Matrix& gate, const Matrix& up, Activation activation,
                   float* out) {
  if (gate.output_signs) return project_rotated_gated(context, input, gate, up, activation, out);
  const Matrix* matrix = &gate;
  Operand operand{};
  Products products{};
  products.job_count = 1;
  products.swizzled_rows = warpgroup_rows(context, input.rows, packed_pairs(gate.layout, kTileRows));
  prepare_inputs(context, input, {&matrix, 1}, &operand, products);
  Job& job = products.jobs[0] = plain_job(gate.layout, reinterpret_cast<uintptr_t>(gate.tiles.address), operand, out);
  job.tiles[1] = reinterpret_cast<uintptr_t>(up.tiles.address);
  job.biases[0] = reinterpret_cast<uintptr_t>(gate.bias.address);
  job.biases[1] = reinterpret_cast<uintptr_t>(up.bias.address);
  job.gated = true;
  job.activation = activation;
  multiply(context, products);
}

}  // namespace coppice::cuda
