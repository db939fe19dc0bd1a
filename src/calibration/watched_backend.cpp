#include "calibration/watched_backend.h"

namespace coppice {

void WatchedBackend::load(const File& file, const PackedEntry& entry, DevicePtr<std::byte> to) {
  names_[to.address] = entry.name;
  inner_->load(file, entry, to);
}

void WatchedBackend::project(const Input& input, std::span<const Projection> projections) {
  std::vector<std::string> matrices;
  for (const Projection& projection : projections) matrices.push_back(names_.at(projection.matrix->tiles.address));
  show(std::move(matrices), projections.front().matrix->layout.cols, input);
  inner_->project(input, projections);
}

void WatchedBackend::project_gated(const Input& input, const Matrix& gate, const Matrix& up, Activation activation,
                                   DevicePtr<float> out) {
  show({names_.at(gate.tiles.address), names_.at(up.tiles.address)}, gate.layout.cols, input);
  inner_->project_gated(input, gate, up, activation, out);
}

void WatchedBackend::apply_experts(const ExpertPass& pass, std::span<const ExpertWeights> experts) {
  show({kExperts}, pass.layout.in.cols, pass.input);
  inner_->apply_experts(pass, experts);
}

int WatchedBackend::apply_resident_experts(const ExpertPass& pass, DevicePtr<const std::byte> first, int count) {
  show({kExperts}, pass.layout.in.cols, pass.input);
  return inner_->apply_resident_experts(pass, first, count);
}

void WatchedBackend::show(std::vector<std::string> matrices, int cols, const Input& input) {
  watcher_({std::move(matrices), cols, inner_->view(input.values, static_cast<size_t>(input.rows) * cols),
            input.norm ? inner_->view(input.norm, cols) : std::span<const float>()});
}

}  // namespace coppice
