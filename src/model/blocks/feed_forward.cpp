#include "model/blocks/feed_forward.h"

namespace coppice {

FeedForward::FeedForward(const BlockParts& parts)
    : backend_(parts.backend),
      model_(parts.model),
      spec_(parts.spec()),
      norm_(parts.norm("ffn.norm")),
      dense_post_norm_(parts.vector("ffn.dense_post_norm", model_.width, spec_.branch_norms)),
      routed_post_norm_(parts.vector("ffn.routed_post_norm", model_.width, spec_.branch_norms)),
      post_norm_(parts.vector("ffn.post_norm", model_.width, spec_.post_norms)),
      layer_scale_(parts.vector("scale", 1, spec_.scaled && model_.layer_embedding == 0)),
      clips_(parts.clips({"ffn.gate", "ffn.up", "ffn.down"})) {
  if (const DenseSpec& dense = spec_.dense; dense.width > 0) {
    const bool is_gated = dense.curve == Curve::kNone;
    if (is_gated) gate_ = parts.matrix("ffn.gate", dense.width, model_.width, dense.bias);
    up_ = parts.matrix("ffn.up", dense.width, model_.width, dense.bias);
    down_ = parts.matrix("ffn.down", model_.width, dense.width, dense.bias);
    if (dense.has_share) share_ = parts.matrix("ffn.share", 1, model_.width);
    if (is_gated && (gate_.layout != up_.layout || gate_.input_signs.address != up_.input_signs.address ||
                     !gate_.output_signs != !up_.output_signs))
      parts.weights.reject(parts.name("ffn.gate"), "is not stored as its up projection is");
  }
  if (spec_.routed.experts > 0) routed_.emplace(parts, norm_.weights());
}

void FeedForward::widen(const Input& input, DevicePtr<float> hidden, Activations& scratch) const {
  RowMap curving{
      .values = hidden, .rows = input.rows, .width = up_.layout.rows, .out = hidden, .curve = spec_.dense.curve};
  if (curving.curve != Curve::kNone) {
    backend_.project(input, std::array{Projection{&up_, hidden}});
  } else if (clips_.empty()) {
    return backend_.project_gated(input, gate_, up_, model_.activation, hidden);
  } else {
    const auto ups = scratch.gates.reserve(backend_, static_cast<size_t>(input.rows) * up_.layout.rows);
    clips_[0].project(backend_, input, {&gate_, hidden}, scratch.clamped);
    clips_[1].project(backend_, input, {&up_, ups}, scratch.clamped);
    curving.curve = Curve::kGelu;
    curving.factors = ups;
  }
  backend_.map_rows(curving);
}

void FeedForward::run_dense(DevicePtr<float> residual, const PassRows& pass, Projection down,
                            Activations& scratch) const {
  const size_t width = model_.width;
  const int rows = pass.count();
  const int step = pass.chunk_rows();
  for (int first = 0; first < rows; first += step, down.out = down.out + step * width) {
    pass.check_cancelled();
    const int count = std::min(step, rows - first);
    const auto hidden = scratch.projected.reserve(backend_, static_cast<size_t>(count) * up_.layout.rows);
    widen(norm_.input(residual + first * width, count, scratch.normed), hidden, scratch);
    if (clips_.empty()) {
      backend_.project({hidden, count}, {&down, 1});
    } else {
      clips_.back().project(backend_, {hidden, count}, down, scratch.clamped);
    }
  }
}

void FeedForward::start_branches(DevicePtr<const float> residual, const PassRows& pass, Activations& scratch,
                                 FeedForward* next, FunctionRef<void()> dense_branch) {
  const int rows = pass.count();
  // A prompt's products fill a backend by themselves.
  if (!routed_->streams() && !pass.has_prompt()) {
    backend_.run_aside(dense_branch);
    routed_->route(residual, rows, scratch);
    return routed_->request(rows, false, scratch);
  }
  // The dense branch runs while experts are fetched. A GPU is given it before the host turns to those.
  const bool is_dense_first = backend_.device().is_gpu;
  RoutedBranch* early =
      next != nullptr && next->routed_ && next->routed_->streams() && !pass.has_prompt() ? &*next->routed_ : nullptr;
  routed_->route(residual, rows, scratch);
  if (early != nullptr) early->route_early(residual, rows, scratch);
  if (is_dense_first) dense_branch();
  routed_->request(rows, pass.has_prompt(), scratch);
  if (early != nullptr) early->request_early();
  if (!is_dense_first) dense_branch();
}

uint64_t FeedForward::forward(DevicePtr<float> residual, const PassRows& pass, Activations& scratch,
                              FeedForward* next) {
  if (!routed_ && !post_norm_ && !layer_scale_) {
    run_dense(residual, pass, {&down_, residual, true, model_.block_scale}, scratch);
    return 0;
  }
  const int rows = pass.count();
  const int width = model_.width;
  const float epsilon = model_.norm_epsilon;
  const size_t values = static_cast<size_t>(rows) * width;
  // These are reserved first, since streamed experts cannot give way to them once they have been requested.
  const auto dense = spec_.dense.width > 0 ? scratch.dense_result.reserve(backend_, values) : DevicePtr<float>{};
  const auto total = routed_ ? scratch.routed_result.reserve(backend_, values) : dense;
  const auto shares = spec_.dense.has_share ? scratch.dense_shares.reserve(backend_, rows) : DevicePtr<float>{};
  const auto dense_branch = [&] {
    if (dense) run_dense(residual, pass, {&down_, dense}, scratch);
    if (shares) backend_.project({residual, rows, norm_.weights(), epsilon}, std::array{Projection{&share_, shares}});
  };
  uint64_t expert_bytes = 0;
  std::array<RowSum, 3> sums;
  size_t count = 0;
  if (routed_) {
    start_branches(residual, pass, scratch, next, dense_branch);
    expert_bytes = routed_->apply(residual, rows, total, scratch, [&] { pass.check_cancelled(); });
    backend_.join();
    if (routed_post_norm_) sums[count++] = {{total, rows, routed_post_norm_, epsilon}, width, total, false};
    if (dense) sums[count++] = {{dense, rows, dense_post_norm_, epsilon}, width, total, true, 1, shares};
  } else {
    dense_branch();
  }
  sums[count++] = {{total, rows, post_norm_, epsilon}, width, residual, true, model_.block_scale, {}, layer_scale_};
  backend_.sum_rows_in_turn(std::span(sums).first(count));
  return expert_bytes;
}

}  // namespace coppice
