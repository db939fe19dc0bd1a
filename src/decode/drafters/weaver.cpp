#include "decode/drafters/weaver.h"

namespace coppice {

Weaver::Weaver(Model& target, WeightLoader& weights, const WeaverSpec& spec)
    : target_(target),
      backend_(target.backend()),
      spec_(spec),
      features_(load_inlet(weights, "drafter.weaver.feature")),
      tokens_(load_inlet(weights, "drafter.weaver.token")),
      stack_(backend_, target.pages(), spec.stack, weights, kWeaverPrefix),
      out_(weights.matrix("drafter.weaver.out", target.spec().width, spec.stack.width, true)) {
  if (spec.learned_positions) positions_ = weights.matrix("drafter.weaver.positions", spec.stack.width, spec.depth);
}

Weaver::Inlet Weaver::load_inlet(WeightLoader& weights, const std::string& name) const {
  const int width = target_.spec().width;
  return {weights.vector(name + "_norm", width), weights.matrix(name + "_in", spec_.stack.width, width, true)};
}

DevicePtr<float> Weaver::let_in(const Inlet& inlet, DevicePtr<const float> values) {
  const int rows = static_cast<int>(depths_.size());
  const auto out = rows_.reserve(backend_, static_cast<size_t>(rows) * spec_.stack.width);
  backend_.project({values, rows, inlet.norm, spec_.stack.norm_epsilon}, std::array{Projection{&inlet.matrix, out}});
  if (!positions_) return out;
  one_hot_.assign(depths_.size() * spec_.depth, 0);
  for (size_t row = 0; row < depths_.size(); ++row) {
    if (depths_[row] >= 0) one_hot_[row * spec_.depth + std::min(depths_[row], spec_.depth - 1)] = 1;
  }
  backend_.project({device_one_hot_.assign(backend_, one_hot_), rows}, std::array{Projection{&*positions_, out, true}});
  return out;
}

void Weaver::begin(std::span<Sequence* const> sequences, DevicePtr<const float> prefixes) {
  ids_.assign(prefix_rows(), 0);
  depths_.clear();
  std::vector<PassItem> items;
  for (Sequence* sequence : sequences) {
    sequence->truncate(0);
    items.push_back({.sequence = sequence, .prompt = ids_});
    for (int depth = -1; depth < spec_.depth; ++depth) depths_.push_back(depth);
  }
  stack_.read(items, let_in(features_, prefixes));
}

Input Weaver::corrections(std::span<PassItem> trees) {
  ids_.clear();
  depths_.clear();
  for (PassItem& item : trees) {
    item.shift = 1 - prefix_rows();  // A node takes the position of the row that predicts its children.
    for (int node = item.first_node; node < item.tree->size(); ++node) {
      ids_.push_back(item.tree->token(node));
      depths_.push_back(item.tree->depth(node));
    }
  }
  const int count = static_cast<int>(ids_.size());
  const auto wide = wide_.reserve(backend_, ids_.size() * target_.spec().width);
  target_.embed(ids_, wide);
  const auto rows = let_in(tokens_, wide);
  stack_.forward(trees, rows);
  backend_.project(stack_.normalized(rows, count), std::array{Projection{&out_, wide}});
  return {wide, count};
}

}  // namespace coppice
