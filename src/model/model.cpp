#include "model/model.h"

#include <algorithm>
#include <utility>

namespace coppice {
namespace {

void copy_between(Backend& source, DevicePtr<const float> from, size_t count, Backend& target, DevicePtr<float> to) {
  target.write<float>(source.view(from, count), to);
}

}  // namespace

Pass::Pass(const Model& model) {
  for (size_t i = 0; i < model.stage_count(); ++i) stages.push_back({{model.stage(i).backend(), model.spec()}});
}

Model::Part::Part(const Model& model, Backend& backend, LayerRange layers, const PackedFile& file, WeightLoader& loader,
                  const ModelOptions& options)
    : own_pages(backend),
      stage({backend, options.pages != nullptr ? *options.pages : own_pages, model.spec_, layers.first, loader,
             options.kv_type, model.experts_.get()},
            layers.end) {
  if (model.spec_.layer_embedding > 0) layer_embedding.emplace(backend, model.spec_, layers, file, loader);
}

Model::Model(Backend& backend, const PackedFile& file, ModelSpec spec, const ModelOptions& options)
    : spec_(std::move(spec)) {
  assert(options.first_backend == nullptr || (!options.streaming && options.pages == nullptr));
  if (options.streaming) {
    experts_ = make_expert_cache(backend, checked_expert_reads(file), *options.streaming);
  }
  if (options.first_backend != nullptr) add_stage(*options.first_backend, {0, options.first_layers}, file, options);
  add_stage(backend, {options.first_layers, spec_.all_layers().end}, file, options);
  if (experts_) experts_->finish_loading();
  pass_.emplace(*this);
}

void Model::add_stage(Backend& backend, LayerRange layers, const PackedFile& file, const ModelOptions& options) {
  const TensorChoice choice = TensorChoice::of_stage(spec_, layers, !experts_);
  WeightLoader loader(backend, file, choice);
  if (choice.with_embedding) {
    embedding_backend_ = &backend;
    embedding_ = loader.matrix("embedding", spec_.vocab, spec_.width);
    if (spec_.token_types > 0) {
      positions_ = loader.matrix("embedding.positions", spec_.context, spec_.width);
      types_ = loader.matrix("embedding.types", spec_.token_types, spec_.width);
    }
  }
  Part& part = parts_.emplace_back(*this, backend, layers, file, loader, options);
  if (choice.with_head) {
    norm_ = Norm(backend, loader, "norm", spec_);
    head_ = spec_.tied_head ? embedding_ : loader.matrix("head", spec_.vocab, spec_.width);
  }
  part.weights = loader.finish();
}

uint64_t Model::weight_bytes() const {
  uint64_t total = 0;
  for (const Part& part : parts_) total += part.weights.bytes;
  return total;
}

WeightTraffic Model::traffic() const {
  WeightTraffic traffic;
  for (const Part& part : parts_) part.stage.add_expert_traffic(traffic);
  traffic.shared =
      weight_bytes() - (experts_ ? 0 : traffic.all_experts) - (spec_.tied_head ? 0 : embedding_.layout.bytes());
  return traffic;
}

void Model::override_routes(const RouteOverride& override) {
  for (Part& part : parts_) part.stage.override_routes(override);
}

Sequence Model::new_sequence() const {
  Sequence::States states;
  for (const Part& part : parts_) part.stage.add_states(states);
  return Sequence(std::move(states));
}

void Model::embed(std::span<const TokenId> tokens, Backend& to, DevicePtr<float> out) {
  Backend& owner = *embedding_backend_;
  const size_t values = tokens.size() * spec_.width;
  const auto rows = &owner == &to ? out : embedded_.reserve(owner, values);
  const auto ids = tokens_.assign(owner, tokens);
  to.begin_pass();
  owner.embed(embedding_, ids, static_cast<int>(tokens.size()), spec_.embedding_scale, rows);
  if (&owner != &to) copy_between(owner, rows, values, to, out);
}

// An encoder is never split, so all of this is in one backend.
void Model::add_positions_and_types(const PassRows& rows, DevicePtr<float> embedded) {
  std::vector<TokenId> ids(size_t{2} * rows.count());
  for (size_t row = 0; const PassItem& item : rows.items()) {
    for (int position = 0; position < item.rows(); ++position, ++row) {
      ids[row] = position;
      ids[rows.count() + row] = position >= item.second_type_from && spec_.token_types > 1 ? 1 : 0;
    }
  }
  const auto added = embedded_.reserve(backend(), static_cast<size_t>(rows.count()) * spec_.width);
  DevicePtr<const TokenId> own = positions_and_types_.assign(backend(), ids);
  for (const Matrix* table : {&positions_, &types_}) {
    backend().embed(*table, std::exchange(own, own + rows.count()), rows.count(), 1, added);
    backend().sum_rows({{added, rows.count()}, spec_.width, embedded});
  }
}

PassResult Model::forward(std::span<const PassItem> items, const PassOptions& options) {
  Pass& pass = pass_.value();
  begin(pass, items, options);
  while (run_layer(pass)) continue;
  return finish(pass);
}

void Model::begin(Pass& pass, std::span<const PassItem> items, const PassOptions& options) {
  if (experts_) experts_->begin_pass();
  pass.options = options;
  pass.layer = 0;
  pass.expert_bytes = 0;
  for (size_t index = 0; index < parts_.size(); ++index) {
    Part& part = parts_[index];
    Backend& backend = part.stage.backend();
    Pass::Rows& own = pass.stages[index];
    own.rows.lay_out(items, options.cancelled);
    const size_t values = static_cast<size_t>(own.rows.count()) * spec_.width;
    own.tapped.reserve(backend, options.features.tapped.size() * values);
    const auto residual = own.residual.reserve(backend, values);
    if (index == 0 || part.layer_embedding) {
      embed(own.rows.tokens(), backend, residual);
      own.rows.place_pictures(residual);
    }
    if (spec_.token_types > 0) add_positions_and_types(own.rows, residual);
    if (part.layer_embedding)
      part.layer_embedding->make_inputs(own.rows, residual, own.layer_inputs, part.stage.scratch());
    if (index > 0) backend.submit();  // That, and the last commit, run beside the stage before.
  }
}

bool Model::run_layer(Pass& pass) {
  const int layer = pass.layer;
  size_t index = 0;
  while (!parts_[index].stage.layers().contains(layer)) ++index;
  Part& part = parts_[index];
  Pass::Rows& own = pass.stages[index];
  if (experts_ && own.rows.has_prompt()) experts_->begin_pass();  // Another pass may have come between.
  if (index > 0 && layer == part.stage.layers().first) hand_over(pass, index - 1);
  pass.expert_bytes += part.stage.run_layer(layer, own.rows, spec_.is_encoder ? 0 : layer, own.residual.data());
  if (part.layer_embedding) {
    part.layer_embedding->finish_layer(layer, own.rows, own.layer_inputs.data(), own.residual.data(),
                                       part.stage.scratch());
  }
  const auto tapped = pass.options.features.tapped;
  for (size_t tap = 0; tap < tapped.size(); ++tap) {
    if (tapped[tap] != layer) continue;
    part.stage.backend().sum_rows({.input = {own.residual.data(), own.rows.count()},
                                   .width = spec_.width,
                                   .out = own.tapped.data() + tap * spec_.width,
                                   .accumulate = false,
                                   .out_gap = static_cast<int>(tapped.size() - 1) * spec_.width});
  }
  return ++pass.layer < spec_.all_layers().end;
}

void Model::hand_over(Pass& pass, size_t from) {
  Backend& source = parts_[from].stage.backend();
  Backend& target = parts_[from + 1].stage.backend();
  const Pass::Rows& done = pass.stages[from];
  const Pass::Rows& next = pass.stages[from + 1];
  const size_t values = static_cast<size_t>(done.rows.count()) * spec_.width;
  source.end_pass();
  copy_between(source, done.residual.data(), values, target, next.residual.data());
  if (const auto tapped = pass.options.features.tapped;
      std::ranges::any_of(tapped, [&](int tap) { return tap < pass.layer; })) {
    copy_between(source, done.tapped.data(), tapped.size() * values, target, next.tapped.data());
  }
  target.begin_pass();
}

PassResult Model::finish(Pass& pass) {
  const Pass::Rows& last = pass.stages.back();
  size_t rows = 0;
  for (const PassItem& item : last.rows.items()) rows += item.logit_rows;
  const auto logits = rows > 0 ? run_head(last, rows) : DevicePtr<const float>{};
  const auto hidden = pass.options.features.hidden ? last.residual.data() : DevicePtr<float>{};
  if (hidden) norm_.apply(hidden, last.rows.count());
  backend().end_pass();
  const auto viewed =
      logits && pass.options.views_logits ? backend().view(logits, rows * spec_.vocab) : std::span<const float>();
  if (!spec_.is_encoder) last.rows.keep_prompts();
  return {viewed, logits, last.tapped.data(), hidden, pass.expert_bytes};
}

int Model::prefill_rows(const DeviceInfo& device, const Features& features) {
  return std::max((features.tapped.empty() ? 8 : 1) * kFewestChunkRows, device.chunk_rows);
}

int64_t Model::most_prompt_rows(int tokens, const Features& features) const {
  if (!experts_) return prefill_rows(backend().device(), features);
  const Footprint& footprint = parts_.back().stage.footprint();
  const uint64_t needed = footprint.state_bytes(tokens) + footprint.chunk_bytes() + footprint.logit_bytes();
  const int64_t spare = experts_->lendable_bytes() - static_cast<int64_t>(needed);
  return std::max<int64_t>(spare / static_cast<int64_t>(footprint.row_bytes(features.tapped.size())), kFewestChunkRows);
}

void Model::release_scratch() {
  if (!experts_) return;
  parts_.back().stage.scratch() = {};
  pages().trim();
}

DevicePtr<const float> Model::run_head(const Pass::Rows& last, size_t rows) {
  const auto gathered = gather_logit_rows(backend(), last.rows.items(), last.residual.data(), spec_.width,
                                          parts_.back().stage.scratch().projected);
  const auto logits = logits_.reserve(backend(), rows * spec_.vocab);
  backend().project(norm_.input(gathered, static_cast<int>(rows), parts_.back().stage.scratch().normed),
                    std::array{Projection{&head_, logits, false, spec_.logit_scale, spec_.logit_cap}});
  return logits;
}

}  // namespace coppice
