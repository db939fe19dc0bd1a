#include <algorithm>

#include "backend/reference/formulas.h"
#include "backend/reference/reference_backend.h"

namespace coppice {
namespace {

// The nodes that lead to a row, and its own.
std::vector<int> nodes_up_to(const NodeRows& rows, int row) {
  const uint64_t branch = rows.places.address[row].branch;
  std::vector<int> nodes;
  for (int node = 0; node <= rows.first_node + row; ++node) {
    if (branch == 0 || ((branch >> node) & 1U) != 0) nodes.push_back(node);
  }
  return nodes;
}

// One value head's state, as [key_dim][value_dim].
class DeltaHead {
 public:
  DeltaHead(const DeltaNet& net, int head)
      : net_(net),
        head_(head),
        keys_(net.shape.key_dim),
        values_(net.shape.value_dim),
        state_(net.state.as<const float>().address + head * keys_ * values_,
               net.state.as<const float>().address + (head + 1) * keys_ * values_) {}

  void step(int node) {
    const size_t at = static_cast<size_t>(node) * net_.shape.value_heads + head_;
    const double alpha = double{net_.alphas.address[at]} + net_.alpha_bias.address[head_];
    const double decay = std::exp(net_.decay.address[head_] * (alpha > 30 ? alpha : std::log1p(std::exp(alpha))));
    for (float& value : state_) value = static_cast<float>(value * decay);
    const std::vector<float> key = unit_vector(node, 1);
    const std::vector<float> recalled = read(key);
    const float* value = mixed(node) + 2 * keys_ * net_.shape.key_heads + head_ * values_;
    for (size_t j = 0; j < values_; ++j) {
      const double update = reference::sigmoid(net_.betas.address[at]) * (value[j] - recalled[j]);
      for (size_t i = 0; i < keys_; ++i) state_[i * values_ + j] += static_cast<float>(key[i] * update);
    }
  }

  void write_result(int row) const {
    std::vector<float> result = read(unit_vector(net_.rows.first_node + row, 0));
    for (float& value : result) value /= std::sqrt(static_cast<float>(keys_));
    size_t at = (static_cast<size_t>(row) * net_.shape.value_heads + head_) * values_;
    for (const float value : reference::normalized(result, net_.norm.address, net_.epsilon)) {
      const double gate = net_.gates.address[at];
      net_.out.address[at++] = static_cast<float>(value * gate * reference::sigmoid(gate));
    }
  }

  void save() const { std::ranges::copy(state_, net_.next_state.as<float>().address + head_ * keys_ * values_); }

 private:
  const float* mixed(int node) const {
    return net_.mixed.address + node * (2 * keys_ * net_.shape.key_heads + values_ * net_.shape.value_heads);
  }

  // The query (part 0) or the key (part 1).
  std::vector<float> unit_vector(int node, int part) const {
    const DeltaNetShape& shape = net_.shape;
    const int key_head = shape.tiled ? head_ % shape.key_heads : head_ / (shape.value_heads / shape.key_heads);
    const float* start = mixed(node) + (part * shape.key_heads + key_head) * keys_;
    std::vector<float> vector(start, start + keys_);
    const double length = std::sqrt(reference::dot(vector, vector) + 1e-6);
    for (float& value : vector) value = static_cast<float>(value / length);
    return vector;
  }

  std::vector<float> read(std::span<const float> key) const {
    std::vector<float> out(values_);
    for (size_t j = 0; j < values_; ++j) {
      double sum = 0;
      for (size_t i = 0; i < keys_; ++i) sum += double{key[i]} * state_[i * values_ + j];
      out[j] = static_cast<float>(sum);
    }
    return out;
  }

  const DeltaNet& net_;
  int head_;
  size_t keys_;
  size_t values_;
  std::vector<float> state_;
};

}  // namespace

void ReferenceBackend::convolve(const Convolution& convolution) {
  const size_t channels = convolution.channels;
  for (int row = 0; row < convolution.rows.count; ++row) {
    const std::vector<int> nodes = nodes_up_to(convolution.rows, row);
    const float* projected = convolution.projected.address + row * channels * (convolution.gated ? 3 : 1);
    for (size_t c = 0; c < channels; ++c) {
      convolution.inputs.address[nodes.back() * channels + c] =
          convolution.gated ? projected[c] * projected[2 * channels + c] : projected[c];
      double sum = convolution.bias ? convolution.bias.address[c] : 0;
      for (int tap = 0; tap < convolution.taps; ++tap) {
        const auto place = std::ssize(nodes) - convolution.taps + tap;
        const float input = place >= 0 ? convolution.inputs.address[nodes[place] * channels + c]
                                       : convolution.history.address[(convolution.taps - 1 + place) * channels + c];
        sum += double{input} * convolution.weights.address[tap * channels + c];
      }
      const double gate = convolution.gated ? projected[channels + c] : reference::sigmoid(sum);
      convolution.out.address[row * channels + c] = static_cast<float>(sum * gate);
    }
  }
}

void ReferenceBackend::delta_net(const DeltaNet& net) {
  for (int head = 0; head < net.shape.value_heads; ++head) {
    DeltaHead along_prompt(net, head);
    for (int row = 0; row < net.rows.count; ++row) {
      if (net.next_state) {
        along_prompt.step(row);
        along_prompt.write_result(row);
        continue;
      }
      DeltaHead along_branch(net, head);
      for (const int node : nodes_up_to(net.rows, row)) along_branch.step(node);
      along_branch.write_result(row);
    }
    if (net.next_state) along_prompt.save();
  }
}

void ReferenceBackend::advance_delta_net(const DeltaNet& net, std::span<const int> path) {
  for (int head = 0; head < net.shape.value_heads; ++head) {
    DeltaHead state(net, head);
    for (const int node : path) state.step(node);
    state.save();
  }
}

}  // namespace coppice
