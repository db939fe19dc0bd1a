#include <bit>

#include "backend/vulkan/products.h"

namespace coppice::vulkan {
namespace {

constexpr int kFewestWideRoutes = 16;  // For each expert.

Companies routed_companies(int rows, int routes, int experts) {
  if (routes >= kFewestWideRoutes * experts) return {kWideRows, true};
  // A group is twice as large as the average expert needs, since a few experts are used far more than the rest.
  const auto size = static_cast<int>(std::bit_ceil<unsigned>(std::min(rows, ceil_div(2 * routes, experts))));
  return {std::min(size, kMostProductRows), true};
}

// Sorts the routes into groups, and multiplies each group by its expert. `pass` is cut down to these rows.
void apply_to_rows(Launcher& launcher, const ExpertPass& pass, const ExpertStarts& starts, int apart_stride) {
  Queue& queue = launcher.queue();
  const ExpertLayout& layout = pass.layout;
  const int rows = pass.input.rows;
  const int routes = rows * pass.active;
  const int width = layout.down.rows;
  const Companies companies = routed_companies(rows, routes, starts.experts);
  const int most_routes = std::min(routes, rows * starts.present);
  const int groups =
      companies.size == 1 ? routes : std::min(most_routes, most_routes / companies.size + starts.present);

  const Preparation for_in({layout.in, {}, {}}, launcher.traits(), companies);
  const Preparation for_down({layout.down, {}, {}}, launcher.traits(), companies);
  const Address prepared = launcher.scratch(Scratch::kPrepared, std::max(for_in.bytes(rows), for_down.bytes(routes)));
  const Address grouped = launcher.scratch(Scratch::kGroups, sizeof(int32_t) * group_words(companies.size) * groups);
  // The hidden rows have been prepared by the time that the results take their place.
  const Address results = launcher.scratch(Scratch::kHidden, sizeof(float) * routes * std::max(layout.in.rows, width));

  const ExpertPlaces places{starts.first, starts.table, static_cast<int>(layout.bytes), starts.experts};
  if (companies.size > 1) {
    queue.launch({Shader::kGroup}, {},
                 GroupArgs{places, address_of(pass.routes), grouped, routes, groups, companies.size});
  }
  if (queue.level_is(Shader::kGroup) || queue.level_is(Shader::kRoute)) queue.beside();
  for_in.launch(queue, pass.input, prepared);

  ProductArgs args{};
  args.experts = places;
  args.tiles[1] = layout.up_offset;
  args.biases[0] = layout.gate_bias_offset;
  args.biases[1] = layout.up_bias_offset;
  args.prepared = prepared;
  args.results = results;
  args.groups = companies.size > 1 ? grouped : address_of(pass.routes);
  args.rows = groups;
  args.routes_per_input = pass.active;
  args.activation = static_cast<int>(pass.activation);
  args.scale = 1;
  multiply(launcher, layout.in, companies, args);

  for_down.launch(queue, {device_pointer<const float>(results), routes}, prepared);
  args.tiles[0] = layout.down_offset;
  args.biases[0] = layout.down_bias_offset;
  args.routes_per_input = 1;
  args.activation = kNoActivation;
  multiply(launcher, layout.down, companies, args);

  queue.launch({Shader::kCombine}, {ceil_div(width, kThreads), rows},
               CombineArgs{starts.table, address_of(pass.routes), results, address_of(pass.out), starts.experts,
                           pass.active, width, apart_stride});
}

}  // namespace

void route(Queue& queue, const Routing& routing) {
  in_batches(routing.rows, Queue::kMostGroups, [&](int first, int count) {
    queue.launch({Shader::kRoute}, {count},
                 RouteArgs{row_address(routing.logits, first, routing.experts), address_of(routing.selection_bias),
                           address_of(routing.expert_scales), row_address(routing.routes, first, routing.active),
                           routing.experts, routing.active, routing.sigmoid ? 1 : 0, routing.renormalize ? 1 : 0,
                           routing.scale});
  });
}

void apply_experts(Launcher& launcher, const ExpertPass& pass, const ExpertStarts& starts) {
  const size_t width = pass.layout.down.rows;
  const int apart_stride = pass.apart ? pass.input.rows * pass.layout.down.rows : 0;
  if (pass.apart && starts.table == 0) {
    launcher.queue().copy(0, address_of(pass.out), sizeof(float) * pass.active * apart_stride);
  }
  const double route_work = 2.0 * pass.layout.in.rows * pass.layout.in.cols;
  const auto most_routes = static_cast<int>(
      std::min<double>(most_routes_at_once(launcher.traits().unified), launcher.queue().most_work() / route_work));
  in_batches(pass.input.rows, std::max(most_routes / pass.active, 1), [&](size_t first, int count) {
    ExpertPass own = pass;
    own.input.values = pass.input.values + first * pass.layout.in.cols;
    own.input.rows = count;
    own.routes = pass.routes + first * pass.active;
    own.out = pass.out + first * width;
    apply_to_rows(launcher, own, starts, apart_stride);
  });
}

}  // namespace coppice::vulkan
