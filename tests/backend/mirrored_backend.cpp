#include "backend/mirrored_backend.h"

#include <algorithm>
#include <stdexcept>
#include <vector>

namespace coppice {
namespace {

std::map<std::byte*, std::byte*>& known_arrays() {  // Their ends, by their starts.
  static std::map<std::byte*, std::byte*> arrays;
  return arrays;
}

std::byte* as_place(const void* address) { return static_cast<std::byte*>(const_cast<void*>(address)); }

std::span<std::byte> array_around(const void* address) {
  const auto after = known_arrays().upper_bound(as_place(address));
  if (after == known_arrays().begin() || std::prev(after)->second < address) throw std::logic_error("unknown array");
  return {std::prev(after)->first, std::prev(after)->second};
}

}  // namespace

void MirroredBackend::note_array(const void* start, size_t size) {
  std::byte* first = as_place(start);
  std::erase_if(known_arrays(), [&](const auto& array) { return array.first < first + size && first < array.second; });
  known_arrays()[first] = first + size;
}

std::byte* MirroredBackend::mirrored(const void* address, bool is_written) {
  if (address == nullptr) return nullptr;
  const std::span<std::byte> array = array_around(address);
  const auto [place, is_new] = mirrors_.try_emplace(array.data());
  Mirror& mirror = place->second;
  if (is_new) {
    mirror.buffer = inner_->allocate(array.size());
    inner_->write_bytes(array, mirror.buffer.as<std::byte>());
  }
  mirror.is_written |= is_written;
  return mirror.buffer.as<std::byte>(as_place(address) - array.data()).address;
}

void MirroredBackend::copy_back() {
  for (const auto& [start, mirror] : mirrors_) {
    if (mirror.is_written) std::ranges::copy(inner_->view(mirror.buffer.as<std::byte>(), mirror.buffer.size()), start);
  }
  mirrors_.clear();
}

Input MirroredBackend::moved(Input input) {
  move_all(input.values, input.norm);
  return input;
}

Matrix MirroredBackend::moved(Matrix matrix) {
  move_all(matrix.tiles, matrix.bias, matrix.input_signs, matrix.output_signs);
  return matrix;
}

KvPages MirroredBackend::moved(KvPages cache) {
  std::vector pages(cache.table.address,
                    cache.table.address + array_around(cache.table.address).size() / sizeof(DevicePtr<std::byte>));
  for (DevicePtr<std::byte>& page : pages) move_all(page);
  move_all(cache.table);
  inner_->write_bytes(std::as_bytes(std::span(pages)), {as_place(cache.table.address)});
  return cache;
}

ExpertPass MirroredBackend::moved(ExpertPass pass) {
  move_all(pass.input, pass.routes, pass.out);
  return pass;
}

DeltaNet MirroredBackend::moved(DeltaNet net) {
  move_all(net.rows.places, net.mixed, net.alphas, net.betas, net.decay, net.alpha_bias, net.state, net.next_state,
           net.gates, net.norm, net.out);
  return net;
}

void MirroredBackend::load(const File& file, const PackedEntry& entry, DevicePtr<std::byte> to) {
  inner_->load(file, entry, moved(to));
  copy_back();
}

void MirroredBackend::write_bytes(std::span<const std::byte> bytes, DevicePtr<std::byte> to) {
  inner_->write_bytes(bytes, moved(to));
  copy_back();
}

void MirroredBackend::copy_rows(const Matrix& from, std::span<const RowMove> moves, DevicePtr<std::byte> to) {
  inner_->copy_rows(moved(from), moves, moved(to));
  copy_back();
}

void MirroredBackend::embed(const Matrix& table, DevicePtr<const TokenId> tokens, int rows, float scale,
                            DevicePtr<float> out) {
  inner_->embed(moved(table), moved(tokens), rows, scale, moved(out));
  copy_back();
}

void MirroredBackend::copy(DevicePtr<const float> from, size_t count, DevicePtr<float> to) {
  inner_->copy(moved(from), count, moved(to));
  copy_back();
}

void MirroredBackend::clear(DevicePtr<float> values, size_t count) {
  inner_->clear(moved(values), count);
  copy_back();
}

void MirroredBackend::sum_rows(const RowSum& sum) {
  RowSum own = sum;
  move_all(own.input, own.out, own.shares, own.out_scale);
  inner_->sum_rows(own);
  copy_back();
}

void MirroredBackend::map_rows(const RowMap& map) {
  RowMap own = map;
  move_all(own.values, own.out, own.scales, own.shifts, own.factors);
  inner_->map_rows(own);
  copy_back();
}

void MirroredBackend::project(const Input& input, std::span<const Projection> projections) {
  std::vector<Projection> own(projections.begin(), projections.end());
  std::vector<Matrix> matrices(own.size());
  for (size_t i = 0; i < own.size(); ++i) {
    matrices[i] = moved(*own[i].matrix);
    own[i].matrix = &matrices[i];
    move_all(own[i].out);
  }
  inner_->project(moved(input), own);
  copy_back();
}

void MirroredBackend::project_gated(const Input& input, const Matrix& gate, const Matrix& up, Activation activation,
                                    DevicePtr<float> out) {
  inner_->project_gated(moved(input), moved(gate), moved(up), activation, moved(out));
  copy_back();
}

void MirroredBackend::route(const Routing& routing) {
  Routing own = routing;
  move_all(own.logits, own.selection_bias, own.expert_scales, own.routes);
  inner_->route(own);
  copy_back();
}

void MirroredBackend::apply_experts(const ExpertPass& pass, std::span<const ExpertWeights> experts) {
  std::vector<ExpertWeights> own(experts.begin(), experts.end());
  for (ExpertWeights& expert : own) move_all(expert.start);
  inner_->apply_experts(moved(pass), own);
  copy_back();
}

int MirroredBackend::apply_resident_experts(const ExpertPass& pass, DevicePtr<const std::byte> first, int count) {
  const int used = inner_->apply_resident_experts(moved(pass), moved(first), count);
  copy_back();
  return used;
}

void MirroredBackend::rope_cos_sin(DevicePtr<const float> frequencies, int pairs, DevicePtr<const RowPlace> places,
                                   int rows, DevicePtr<float> cos_sin) {
  inner_->rope_cos_sin(moved(frequencies), pairs, moved(places), rows, moved(cos_sin));
  copy_back();
}

void MirroredBackend::attend(const Attention& attention) {
  Attention own = attention;
  move_all(own.places, own.cos_sin, own.queries, own.keys, own.values, own.cache, own.out, own.query_norm, own.key_norm,
           own.sinks);
  inner_->attend(own);
  copy_back();
}

void MirroredBackend::compact_kv(const KvPages& cache, int base, std::span<const int> path) {
  inner_->compact_kv(moved(cache), base, path);
  copy_back();
}

void MirroredBackend::copy_kv_page(const KvShape& shape, DevicePtr<const std::byte> from, DevicePtr<std::byte> to) {
  inner_->copy_kv_page(shape, moved(from), moved(to));
  copy_back();
}

void MirroredBackend::convolve(const Convolution& convolution) {
  Convolution own = convolution;
  move_all(own.rows.places, own.weights, own.bias, own.projected, own.history, own.inputs, own.out);
  inner_->convolve(own);
  copy_back();
}

void MirroredBackend::delta_net(const DeltaNet& net) {
  inner_->delta_net(moved(net));
  copy_back();
}

void MirroredBackend::advance_delta_net(const DeltaNet& net, std::span<const int> path) {
  inner_->advance_delta_net(moved(net), path);
  copy_back();
}

}  // namespace coppice
