#include "backend/gpu/path_bits.h"
#include "backend/vulkan/launches.h"

namespace coppice::vulkan {
namespace {

int key_quads(const DeltaNetShape& shape) { return ceil_div(shape.key_dim, 16); }

void walk(Queue& queue, const DeltaNet& net, int way, uint64_t path) {
  const DeltaNetShape& shape = net.shape;
  const DeltaArgs args{.places = address_of(net.rows.places),
                       .mixed = address_of(net.mixed),
                       .alphas = address_of(net.alphas),
                       .betas = address_of(net.betas),
                       .decay = address_of(net.decay),
                       .alpha_bias = address_of(net.alpha_bias),
                       .state = address_of(net.state),
                       .next_state = address_of(net.next_state),
                       .results = address_of(net.out),
                       .path = path,
                       .walk = way,
                       .rows = net.rows.count,
                       .key_heads = shape.key_heads,
                       .value_heads = shape.value_heads,
                       .key_dim = shape.key_dim,
                       .value_dim = shape.value_dim,
                       .tiled = shape.tiled ? 1 : 0};
  const Grid grid{ceil_div(shape.value_dim, kDeltaColumns), shape.value_heads, way == kDeltaTree ? net.rows.count : 1};
  queue.launch({Shader::kDelta, {key_quads(shape)}, in_fours(net.mixed, shape.key_dim, shape.value_dim)}, grid, args,
               8.0 * net.rows.count * shape.value_heads * shape.key_dim * shape.value_dim);
}

}  // namespace

size_t delta_state_bytes(const DeltaNetShape& shape) {
  return sizeof(float) * shape.value_heads * round_up(shape.value_dim, kDeltaColumns) * 16 * key_quads(shape);
}

void convolve(Queue& queue, const Convolution& convolution) {
  const ConvolveArgs args{.places = address_of(convolution.rows.places),
                          .weights = address_of(convolution.weights),
                          .bias = address_of(convolution.bias),
                          .projected = address_of(convolution.projected),
                          .history = address_of(convolution.history),
                          .inputs = address_of(convolution.inputs),
                          .results = address_of(convolution.out),
                          .first_node = convolution.rows.first_node,
                          .channels = convolution.channels,
                          .gated = convolution.gated ? 1 : 0};
  queue.launch({Shader::kConvolve, {convolution.taps}},
               {ceil_div(convolution.channels, kThreads), convolution.rows.count}, args);
}

void delta_net(Launcher& launcher, const DeltaNet& net, const Projection* projection) {
  Queue& queue = launcher.queue();
  walk(queue, net, net.next_state ? kDeltaPrompt : kDeltaTree, 0);
  const Input results{net.out, net.rows.count};
  // The product's input can be gated as it is prepared, if no head straddles two workgroups or shares a thread.
  const int dims = net.shape.value_dim;
  if (projection != nullptr && dims % kGateRun == 0 && kGateRun * kThreads % dims == 0) {
    return project(launcher, results, {projection, 1}, &net);
  }
  const int heads = net.rows.count * net.shape.value_heads;
  queue.launch({Shader::kGate, {}, in_fours(net.out, net.gates, net.norm, dims)}, {ceil_div(16 * heads, kThreads)},
               GateArgs{address_of(net.out), address_of(net.gates), address_of(net.norm), heads, dims,
                        head_scale(net.shape), net.epsilon});
  if (projection != nullptr) project(launcher, results, {projection, 1});
}

void advance_delta_net(Queue& queue, const DeltaNet& net, std::span<const int> path) {
  walk(queue, net, kDeltaPath, gpu::path_bits(path));
}

void advance_history(Queue& queue, const HistoryStep& step, std::span<const int> path) {
  const auto last = path.last(std::min<size_t>(path.size(), step.kept));
  HistoryArgs args{address_of(step.from),
                   address_of(step.to),
                   address_of(step.inputs),
                   step.channels,
                   step.kept,
                   static_cast<int>(last.size()),
                   {}};
  std::ranges::copy(last, args.nodes);
  queue.launch({Shader::kHistory}, {ceil_div(step.channels, kThreads)}, args);
}

}  // namespace coppice::vulkan
