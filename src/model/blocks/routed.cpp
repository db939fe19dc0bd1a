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
                                            Activations& scratch) const {
  const size_t count = static_cast<size_t>(rows) * spec_.active;
  const int step = std::min(rows, backend_.chunk_rows());
  const auto logits = scratch.router_logits.reserve(backend_, static_cast<size_t>(step) * spec_.experts);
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

void RoutedBranch::route(DevicePtr<const float> residual, int rows, Activations& scratch) {
  if (is_exact()) {
    const size_t values = static_cast<size_t>(rows) * model_.width;
    const auto inputs = scratch.expert_inputs.reserve(backend_, values);
    backend_.sum_rows({{residual, rows, norm_, model_.norm_epsilon}, model_.width, inputs, false});
    if (rows <= kMostRowsApart) viewed_inputs_ = backend_.start_view(inputs, values);
  }
  viewed_routes_ = run_router(residual, rows, scratch.routes, scratch);
}

bool RoutedBranch::is_exact() const {
  return streams() && cache_->host() != nullptr && layout_.in.encoding != Encoding::kF16 &&
         layout_.down.encoding != Encoding::kF16;
}

void RoutedBranch::request(int rows, bool is_prompt, Activations& scratch) {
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
  if (rows <= kMostRowsApart) scratch.expert_results.reserve(backend_, routes.size() * model_.width);
  requested_routes_ = routes;
  cache_->request(cache_layer_, routes, is_prompt);
}

void RoutedBranch::route_early(DevicePtr<const float> residual, int rows, Activations& scratch) {
  viewed_routes_ = run_router(residual, rows, scratch.guessed_routes, scratch);
}

void RoutedBranch::request_early() { cache_->guess(cache_layer_, backend_.finish_view(viewed_routes_)); }

uint64_t RoutedBranch::apply(DevicePtr<const float> residual, int rows, DevicePtr<float> out, Activations& scratch,
                             FunctionRef<void()> checkpoint) {
  const size_t values = static_cast<size_t>(rows) * model_.width;
  const bool exact = is_exact();
  const bool apart = streams() && rows <= kMostRowsApart && (exact || backend_.device().unified);
  const ExpertPass pass{
      .input = exact ? Input{scratch.expert_inputs.data(), rows} : Input{residual, rows, norm_, model_.norm_epsilon},
      .active = spec_.active,
      .routes = scratch.routes.data(),
      .layout = layout_,
      .activation = model_.activation,
      .out = apart ? scratch.expert_results.data() : out,
      .apart = apart,
      .exact = exact};
  if (cache_ == nullptr) return backend_.apply_resident_experts(pass, first_expert_, spec_.experts) * layout_.bytes;

  backend_.clear(pass.out, apart ? values * spec_.active : values);
  uint64_t bytes = 0;
  for (ExpertWave wave = cache_->next_wave(!apart); !wave.experts.empty(); wave = cache_->next_wave(!apart)) {
    checkpoint();
    if (wave.on_host) {
      apply_on_host(pass, wave.experts, scratch);
    } else {
      backend_.apply_experts(pass, wave.experts);
    }
    bytes += wave.experts.size() * layout_.bytes;
  }
  sums_.clear();
  for (int part = 0; apart && part < spec_.active; ++part)
    sums_.push_back({{pass.out + part * values, rows}, model_.width, out, part > 0});
  backend_.sum_rows_in_turn(sums_);
  return bytes;
}

// Each result then goes to the place that the GPU would have given it.
void RoutedBranch::apply_on_host(const ExpertPass& pass, std::span<const ExpertWeights> experts,
                                 Activations& scratch) const {
  Backend& host = *cache_->host();
  const size_t width = model_.width;
  ExpertPass own = pass;
  own.input.values = scratch.host_expert_inputs.assign(host, backend_.finish_view(viewed_inputs_));
  own.routes = scratch.host_routes.assign(host, requested_routes_);
  own.out = scratch.host_expert_results.reserve(host, requested_routes_.size() * width);
  host.clear(own.out, requested_routes_.size() * width);
  host.apply_experts(own, experts);
  for (size_t route = 0; route < requested_routes_.size(); ++route) {
    if (!std::ranges::binary_search(experts, requested_routes_[route].expert, {}, &ExpertWeights::expert)) continue;
    const size_t place = (route % pass.active * pass.input.rows + route / pass.active) * width;
    backend_.write(host.view(own.out + place, width), pass.out + place);
  }
}

}  // namespace coppice
