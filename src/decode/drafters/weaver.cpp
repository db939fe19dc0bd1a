#include "decode/drafters/weaver.h"

namespace coppice {

Weaver::Weaver(Model& target, WeightLoader& weights, const WeaverSpec& spec)
    : target_(target),
      backend_(target.backend()),
      spec_(spec),
      features_(load_inlet(weights, "drafter.weaver.feature")),
      tokens_(load_inlet(weights, "drafter.weaver.token")),
      stack_(backend_, target.pages(), spec.stack, weights, kWeaverPrefix),
      out_(weights.matrix("drafter.weaver.out", target.spec().width, spec.stack.width, true)) {}

Weaver::Inlet Weaver::load_inlet(WeightLoader& weights, const std::string& name) const {
  const int width = target_.spec().width;
  return {weights.vector(name + "_norm", width), weights.matrix(name + "_in", spec_.stack.width, width, true)};
}

DevicePtr<float> Weaver::let_in(const Inlet& inlet, DevicePtr<const float> values, int rows) {
  const auto out = rows_.reserve(backend_, static_cast<size_t>(rows) * spec_.stack.width);
  backend_.project({values, rows, inlet.norm, spec_.stack.norm_epsilon}, std::array{Projection{&inlet.matrix, out}});
  return out;
}

void Weaver::begin(std::span<Sequence* const> sequences, DevicePtr<const float> prefixes) {
  ids_.assign(prefix_rows(), 0);
  std::vector<PassItem> items;
  for (Sequence* sequence : sequences) {
    sequence->truncate(0);
    items.push_back({.sequence = sequence, .prompt = ids_});
  }
  stack_.read(items, let_in(features_, prefixes, static_cast<int>(items.size()) * prefix_rows()));
}

Input Weaver::corrections(std::span<PassItem> trees) {
  ids_.clear();
  for (PassItem& item : trees) {
    item.shift = 1 - prefix_rows();  // A node takes the position of the row that predicts its children.
    for (int node = item.first_node; node < item.tree->size(); ++node) ids_.push_back(item.tree->token(node));
  }
  const int count = static_cast<int>(ids_.size());
  const auto wide = wide_.reserve(backend_, ids_.size() * target_.spec().width);
  target_.embed(device_ids_.assign(backend_, ids_), count, wide);
  const auto rows = let_in(tokens_, wide, count);
  stack_.forward(trees, rows);
  backend_.project(stack_.normalized(rows, count), std::array{Projection{&out_, wide}});
  return {wide, count};
}

}  // namespace coppice
