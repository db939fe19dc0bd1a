#include "model/blocks/routed.h"

#include "experts/expert_cache.h"

namespace coppice {

RoutedBranch::RoutedBranch(const BlockParts& parts, DevicePtr<const float> norm)
    : backend_(parts.backend),
      model_(parts.model),
      spec_(parts.spec().routed),
      layer_(parts.layer),
      router_norm_(parts.spec().branch_norms ? parts.vector("ffn.router_norm", model_.width) : norm),
      norm_(parts.spec().branch_norms ? parts.vector("ffn.routed_norm", model_.width) : norm),
      router_(parts.matrix("ffn.router", spec_.experts, model_.width, spec_.bias)),
      selection_bias_(parts.vector("ffn.selection_bias", spec_.experts, spec_.selection_bias)),
      expert_scales_(parts.vector("ffn.expert_scales", spec_.experts, spec_.expert_scales)),
      override_(parts.route_override),
      cache_(parts.expert_cache) {
  std::vector<ExpertRange> ranges;
  for (int expert = 0; expert < spec_.experts; ++expert) {
    const std::string name = parts.name("ffn.experts." + std::to_string(expert) + ".");
    const WeightLoader::Expert found = parts.weights.expert(name, spec_.width, model_.width, spec_.bias);
    if (expert > 0 && found.layout != layout_)
      parts.weights.reject(name + "gate", "is not stored as the other experts are");
    layout_ = found.layout;
    if (expert == 0) first_expert_ = found.loaded;
    ranges.push_back({found.offset, found.size, layout_.up_offset});
  }
  if (cache_ != nullptr) cache_layer_ = cache_->add_layer(ranges, layout_.bytes, spec_.active);
}

// A chunk at a time, which bounds the logits and the backend's own scratch.
PendingView<Route> RoutedBranch::run_router(DevicePtr<const float> residual, int rows, GrowingArray<Route>& routes,
                                            BlockScratch& scratch) const {
  const size_t count = static_cast<size_t>(rows) * spec_.active;
  const int step = std::min(rows, backend_.chunk_rows());
  const auto logits = scratch[1].reserve(backend_, static_cast<size_t>(step) * spec_.experts);
  routes.reserve(backend_, count);
  for (size_t first = 0; first < static_cast<size_t>(rows); first += step) {
    const int some = std::min(step, rows - static_cast<int>(first));
    backend_.project({residual + first * model_.width, some, router_norm_, model_.norm_epsilon},
                     std::array{Projection{&router_, logits, false, spec_.logit_scale}});
    backend_.route({some, spec_.experts, spec_.active, logits, spec_.sigmoid, spec_.renormalize, spec_.scale,
                    selection_bias_, expert_scales_, routes.data() + first * spec_.active});
  }
  return streams() ? backend_.start_view(routes.data(), count) : PendingView<Route>{};
}

void RoutedBranch::route(DevicePtr<const float> residual, int rows, BlockScratch& scratch) {
  viewed_routes_ = run_router(residual, rows, scratch.routes, scratch);
}

void RoutedBranch::request(int rows, bool is_prompt, BlockScratch& scratch) {
  const bool overrides = override_ && !is_prompt;
  if (cache_ == nullptr && !overrides) return;  // The routes need not leave the backend.
  std::span<const Route> routes = streams()
                                      ? backend_.finish_view(viewed_routes_)
                                      : backend_.view(scratch.routes.data(), static_cast<size_t>(rows) * spec_.active);
  if (overrides) {
    overridden_.assign(routes.begin(), routes.end());
    override_(layer_, overridden_);
    routes = overridden_;
    scratch.routes.assign(backend_, routes);
  }
  if (cache_ == nullptr) return;
  if (rows <= kMostRowsApart) scratch.parts.reserve(backend_, routes.size() * model_.width);
  cache_->request(cache_layer_, routes, is_prompt);
}

void RoutedBranch::route_early(DevicePtr<const float> residual, int rows, BlockScratch& scratch) {
  viewed_routes_ = run_router(residual, rows, scratch.guessed_routes, scratch);
}

void RoutedBranch::request_early() { cache_->guess(cache_layer_, backend_.finish_view(viewed_routes_)); }

uint64_t RoutedBranch::apply(DevicePtr<const float> residual, int rows, DevicePtr<float> out, BlockScratch& scratch,
                             FunctionRef<void()> checkpoint) {
  const size_t values = static_cast<size_t>(rows) * model_.width;
  const bool apart = cache_ != nullptr && rows <= kMostRowsApart && !backend_.device().is_gpu;
  const ExpertPass pass{
      {residual, rows, norm_, model_.norm_epsilon}, spec_.active, scratch.routes.data(), layout_, model_.activation,
      apart ? scratch.parts.data() : out,           apart};
  backend_.clear(pass.out, apart ? values * spec_.active : values);
  if (cache_ == nullptr) return backend_.apply_resident_experts(pass, first_expert_, spec_.experts) * layout_.bytes;

  uint64_t bytes = 0;
  for (auto wave = cache_->next_wave(!apart); !wave.empty(); wave = cache_->next_wave(!apart)) {
    checkpoint();
    backend_.apply_experts(pass, wave);
    bytes += wave.size() * layout_.bytes;
  }
  for (int part = 0; apart && part < spec_.active; ++part) {
    backend_.sum_rows({{pass.out + part * values, rows}, model_.width, out, part > 0});
  }
  return bytes;
}

}  // namespace coppice
