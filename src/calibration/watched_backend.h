#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "backend/backend.h"

namespace coppice {

// Passes every operation to a host backend, and first shows a watcher what each matrix is about to be applied to.
class WatchedBackend final : public Backend {
 public:
  // What one call applies its matrices to. `norm` is empty unless the rows are to be normalised first.
  struct Inputs {
    std::vector<std::string> matrices;  // Their names in the file. Routed experts all go by kExperts.
    int cols;
    std::span<const float> rows;
    std::span<const float> norm;
  };
  static constexpr const char* kExperts = "experts";

  WatchedBackend(std::unique_ptr<Backend> inner, std::function<void(const Inputs&)> watcher)
      : Backend(inner->device()), inner_(std::move(inner)), watcher_(std::move(watcher)) {}

  void load(const File& file, const PackedEntry& entry, DevicePtr<std::byte> to) override;
  void project(const Input& input, std::span<const Projection> projections) override;
  void project_gated(const Input& input, const Matrix& gate, const Matrix& up, Activation activation,
                     DevicePtr<float> out) override;
  void apply_experts(const ExpertPass& pass, std::span<const ExpertWeights> experts) override;
  int apply_resident_experts(const ExpertPass& pass, DevicePtr<const std::byte> first, int count) override;

  std::string description() const override { return inner_->description(); }
  Buffer allocate(size_t bytes) override { return inner_->allocate(bytes); }
  void before_allocating(std::function<void(size_t)> make_room) override { inner_->before_allocating(make_room); }
  uint64_t bytes_in_use() const override { return inner_->bytes_in_use(); }
  void write_bytes(std::span<const std::byte> bytes, DevicePtr<std::byte> to) override {
    inner_->write_bytes(bytes, to);
  }
  const std::byte* fetch_bytes(DevicePtr<const std::byte> from, size_t size) override {
    return inner_->fetch_bytes(from, size);
  }
  void copy_rows(const Matrix& from, std::span<const RowMove> moves, DevicePtr<std::byte> to) override {
    inner_->copy_rows(from, moves, to);
  }
  void embed(const Matrix& table, DevicePtr<const TokenId> tokens, int rows, float scale,
             DevicePtr<float> out) override {
    inner_->embed(table, tokens, rows, scale, out);
  }
  void copy(DevicePtr<const float> from, size_t count, DevicePtr<float> to) override { inner_->copy(from, count, to); }
  void clear(DevicePtr<float> values, size_t count) override { inner_->clear(values, count); }
  void sum_rows(const RowSum& sum) override { inner_->sum_rows(sum); }
  void map_rows(const RowMap& map) override { inner_->map_rows(map); }
  void route(const Routing& routing) override { inner_->route(routing); }
  void rope_cos_sin(DevicePtr<const float> frequencies, int pairs, DevicePtr<const RowPlace> places, int rows,
                    DevicePtr<float> cos_sin) override {
    inner_->rope_cos_sin(frequencies, pairs, places, rows, cos_sin);
  }
  void attend(const Attention& attention) override { inner_->attend(attention); }
  void compact_kv(const KvPages& cache, int base, std::span<const int> path) override {
    inner_->compact_kv(cache, base, path);
  }
  void copy_kv_page(const KvShape& shape, DevicePtr<const std::byte> from, DevicePtr<std::byte> to) override {
    inner_->copy_kv_page(shape, from, to);
  }
  void convolve(const Convolution& convolution) override { inner_->convolve(convolution); }
  void delta_net(const DeltaNet& net) override { inner_->delta_net(net); }
  void advance_delta_net(const DeltaNet& net, std::span<const int> path) override {
    inner_->advance_delta_net(net, path);
  }

 private:
  void show(std::vector<std::string> matrices, int cols, const Input& input);

  std::unique_ptr<Backend> inner_;
  std::function<void(const Inputs&)> watcher_;
  std::map<const std::byte*, std::string> names_;  // Of what was last loaded at each address.
};

}  // namespace coppice
