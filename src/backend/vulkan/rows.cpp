#include "backend/vulkan/products.h"

namespace coppice::vulkan {
namespace {

constexpr int kMostSumQuads = 6;

int quads_of(const RowSum& sum) { return ceil_div(sum.width, 4 * kThreads); }

// How many of the first sums one launch can make.
size_t joined_count(std::span<const RowSum> sums) {
  size_t count = 1;
  bool has_shares = static_cast<bool>(sums[0].shares);
  for (; count < std::min<size_t>(sums.size(), kMostSums); ++count) {
    const RowSum& next = sums[count];
    const bool has_other_epsilon = next.input.norm && std::ranges::any_of(sums.first(count), [&](const RowSum& sum) {
                                     return sum.input.norm && sum.input.epsilon != next.input.epsilon;
                                   });
    if (sums[count - 1].out_scale || (has_shares && next.shares) || has_other_epsilon) break;
    if (next.out_gap != 0 || sums[0].out_gap != 0 || quads_of(next) > kMostSumQuads) break;
    has_shares = has_shares || next.shares;
  }
  return count;
}

Kernel sums_kernel(std::span<const RowSum> sums) {
  int normed = 0;
  int accumulated = 0;
  bool aligned = true;
  for (int bit = 1; const RowSum& sum : sums) {
    normed |= sum.input.norm ? bit : 0;
    accumulated |= sum.accumulate ? bit : 0;
    aligned = aligned && in_fours(sum.input.values, sum.input.norm, sum.out, sum.width, sum.out_gap);
    bit *= 2;
  }
  const int quads = quads_of(sums[0]);
  return {Shader::kSums,
          {static_cast<int>(sums.size()), normed, accumulated, std::min(quads, kMostSumQuads),
           quads > kMostSumQuads ? 1 : 0},
          aligned};
}

SumsArgs sums_arguments(std::span<const RowSum> sums, size_t first_row) {
  SumsArgs args{};
  args.shared_sum = -1;
  args.width = sums[0].width;
  args.out_gap = sums[0].out_gap;
  args.out_scale = address_of(sums.back().out_scale);
  for (int index = 0; index < std::ssize(sums); ++index) {
    const RowSum& sum = sums[index];
    args.values[index] = row_address(sum.input.values, first_row, sum.width);
    args.norms[index] = address_of(sum.input.norm);
    args.results[index] = row_address(sum.out, first_row, sum.width + sum.out_gap);
    args.scales[index] = sum.scale;
    if (sum.input.norm) args.epsilon = sum.input.epsilon;
    if (!sum.shares) continue;
    args.shares = row_address(sum.shares, first_row, 1);
    args.shared_sum = index;
  }
  return args;
}

}  // namespace

void embed(Queue& queue, const Matrix& table, DevicePtr<const TokenId> tokens, int rows, float scale,
           DevicePtr<float> out) {
  const MatrixLayout& layout = table.layout;
  in_batches(rows, Queue::kMostGroups, [&](int first, int count) {
    const EmbedArgs args{.tiles = address_of(table.tiles),
                         .tokens = row_address(tokens, first, 1),
                         .signs = address_of(table.input_signs),
                         .results = row_address(out, first, layout.cols),
                         .rotation = layout.rotation.value_or(0),
                         .rotated = layout.rotation ? 1 : 0,
                         .tile_bytes = static_cast<int>(layout.tile_bytes()),
                         .cols = layout.cols,
                         .scale = scale};
    queue.launch(tile_kernel(Shader::kEmbed, layout), {ceil_div(layout.cols, 16 * kThreads), count}, args);
  });
}

void copy_rows(Queue& queue, const Matrix& from, Address moves, int count, DevicePtr<std::byte> to) {
  const RowLines lines = row_lines(from.layout);
  queue.launch({Shader::kCopyRows}, {count},
               CopyRowsArgs{address_of(from.tiles), address_of(to), moves, static_cast<int>(from.layout.tile_bytes()),
                            static_cast<int>(lines.part_bytes), static_cast<int>(lines.wide_bytes)});
}

void sum_rows(Queue& queue, std::span<const RowSum> sums) {
  while (!sums.empty()) {
    const auto joined = sums.first(joined_count(sums));
    const Kernel kernel = sums_kernel(joined);
    in_batches(joined[0].input.rows, Queue::kMostGroups,
               [&](int first, int count) { queue.launch(kernel, {count}, sums_arguments(joined, first)); });
    sums = sums.subspan(joined.size());
  }
}

void map_rows(Queue& queue, const RowMap& map) {
  const Kernel kernel{Shader::kMap,
                      {map.epsilon > 0 ? 1 : 0, map.scales ? 1 : 0, static_cast<int>(map.curve), map.factors ? 1 : 0},
                      in_fours(map.values, map.scales, map.shifts, map.factors, map.out, map.width)};
  in_batches(map.rows, Queue::kMostGroups, [&](int first, int count) {
    queue.launch(kernel, {count},
                 MapArgs{row_address(map.values, first, map.width), address_of(map.scales), address_of(map.shifts),
                         row_address(map.factors, first, map.width), row_address(map.out, first, map.width), map.width,
                         map.epsilon, map.low, map.high});
  });
}

}  // namespace coppice::vulkan
