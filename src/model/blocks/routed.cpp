#include "model/blocks/routed.h"

namespace coppice {

RoutedBranch::RoutedBranch(const BlockParts& parts, DevicePtr<const float> norm)
    : backend_(parts.backend),
      model_(parts.model),
      spec_(parts.spec().routed),
      router_norm_(parts.spec().branch_norms ? parts.vector("ffn.router_norm", model_.width) : norm),
      norm_(parts.spec().branch_norms ? parts.vector("ffn.routed_norm", model_.width) : norm),
      router_(parts.matrix("ffn.router", spec_.experts, model_.width)),
      selection_bias_(parts.vector("ffn.selection_bias", spec_.experts, spec_.selection_bias)),
      expert_scales_(parts.vector("ffn.expert_scales", spec_.experts, spec_.expert_scales)) {
  for (int expert = 0; expert < spec_.experts; ++expert) {
    const std::string name = parts.name("ffn.experts." + std::to_string(expert) + ".");
    const auto [layout, start] = parts.weights.expert(name, spec_.width, model_.width);
    if (expert > 0 && layout != layout_) parts.weights.reject(name + "gate", "is not stored as the other experts are");
    layout_ = layout;
    experts_.push_back(start);
  }
}

void RoutedBranch::route(DevicePtr<const float> residual, int rows, GrowingArray<float>& spare) {
  const auto logits = spare.reserve(backend_, static_cast<size_t>(rows) * spec_.experts);
  backend_.project({residual, rows, router_norm_, model_.norm_epsilon},
                   std::array{Projection{&router_, logits, false, spec_.logit_scale}});
  backend_.route({rows, spec_.experts, spec_.active, logits, spec_.sigmoid, spec_.renormalize, spec_.scale,
                  selection_bias_, expert_scales_,
                  routes_.reserve(backend_, static_cast<size_t>(rows) * spec_.active)});
}

uint64_t RoutedBranch::apply(DevicePtr<const float> residual, int rows, DevicePtr<float> out) {
  is_used_.assign(spec_.experts, false);
  for (const Route& route : backend_.view(routes_.data(), static_cast<size_t>(rows) * spec_.active)) {
    is_used_[route.expert] = true;
  }
  used_.clear();
  for (int expert = 0; expert < spec_.experts; ++expert) {
    if (is_used_[expert]) used_.push_back({expert, experts_[expert]});
  }
  backend_.clear(out, static_cast<size_t>(rows) * model_.width);
  backend_.apply_experts(
      {{residual, rows, norm_, model_.norm_epsilon}, spec_.active, routes_.data(), layout_, model_.activation, out},
      used_);
  return used_.size() * layout_.bytes;
}

}  // namespace coppice
