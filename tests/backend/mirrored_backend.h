#pragma once

#include <map>

#include "backend/backend.h"

namespace coppice {

// Lets tests hand host memory to a backend that has its own. For each operation it copies every array that the
// arguments point into to a buffer of that size, and afterwards copies back those that may have changed.
class MirroredBackend final : public Backend {
 public:
  explicit MirroredBackend(std::unique_ptr<Backend> inner) : Backend(inner->device()), inner_(std::move(inner)) {}

  // Makes an array known, in place of any that it overlaps.
  static void note_array(const void* start, size_t size);

  std::string description() const override { return inner_->description(); }
  Buffer allocate(size_t bytes) override { return inner_->allocate(bytes); }
  uint64_t bytes_in_use() const override { return inner_->bytes_in_use(); }
  void before_allocating(std::function<void(size_t)> make_room) override { inner_->before_allocating(make_room); }
  const std::byte* fetch_bytes(DevicePtr<const std::byte> from, size_t /*size*/) override { return from.address; }

  void load(const File& file, const PackedEntry& entry, DevicePtr<std::byte> to) override;
  void write_bytes(std::span<const std::byte> bytes, DevicePtr<std::byte> to) override;
  void copy_rows(const Matrix& from, std::span<const RowMove> moves, DevicePtr<std::byte> to) override;
  void embed(const Matrix& table, DevicePtr<const TokenId> tokens, int rows, float scale,
             DevicePtr<float> out) override;
  void copy(DevicePtr<const float> from, size_t count, DevicePtr<float> to) override;
  void clear(DevicePtr<float> values, size_t count) override;
  void sum_rows(const RowSum& sum) override;
  void map_rows(const RowMap& map) override;
  void project(const Input& input, std::span<const Projection> projections) override;
  void project_gated(const Input& input, const Matrix& gate, const Matrix& up, Activation activation,
                     DevicePtr<float> out) override;
  void route(const Routing& routing) override;
  void apply_experts(const ExpertPass& pass, std::span<const ExpertWeights> experts) override;
  int apply_resident_experts(const ExpertPass& pass, DevicePtr<const std::byte> first, int count) override;
  void rope_cos_sin(DevicePtr<const float> frequencies, int pairs, DevicePtr<const RowPlace> places, int rows,
                    DevicePtr<float> cos_sin) override;
  void attend(const Attention& attention) override;
  void compact_kv(const KvPages& cache, int base, std::span<const int> path) override;
  void copy_kv_page(const KvShape& shape, DevicePtr<const std::byte> from, DevicePtr<std::byte> to) override;
  void convolve(const Convolution& convolution) override;
  void delta_net(const DeltaNet& net) override;
  void advance_delta_net(const DeltaNet& net, std::span<const int> path) override;

 private:
  struct Mirror {
    Buffer buffer;
    bool is_written = false;
  };

  std::byte* mirrored(const void* address, bool is_written);
  template <class T>
  DevicePtr<T> moved(DevicePtr<T> pointer) {
    return {reinterpret_cast<T*>(mirrored(pointer.address, !std::is_const_v<T>))};
  }
  template <class... Pointers>
  void move_all(Pointers&... pointers) {
    ((pointers = moved(pointers)), ...);
  }
  Input moved(Input input);
  Matrix moved(Matrix matrix);
  KvPages moved(KvPages cache);
  ExpertPass moved(ExpertPass pass);
  DeltaNet moved(DeltaNet net);
  void copy_back();

  std::unique_ptr<Backend> inner_;
  std::map<std::byte*, Mirror> mirrors_;
};

}  // namespace coppice
