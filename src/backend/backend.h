#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "backend/device.h"
#include "backend/device_sampler.h"
#include "backend/operations.h"
#include "backend/uploads.h"
#include "base/function_ref.h"
#include "base/types.h"
#include "format/packed_file.h"

namespace coppice {

// A point in a backend's queue. 0 is one that has been passed.
using Fence = uint64_t;

// Memory on its way to the host, which may read it once the fence has been passed.
template <class T>
struct PendingView {
  std::span<const T> values;
  Fence fence = 0;
};

// Runs coarse operations in the order they were queued. The reference backend defines each of them.
// A row's result must not depend on how many rows share the call, on which they are, or on the thread count.
class Backend {
 public:
  explicit Backend(DeviceInfo device) : device_(std::move(device)) {}
  virtual ~Backend() = default;

  const DeviceInfo& device() const { return device_; }
  virtual std::string description() const { return device_.kind + " (" + device_.name + ")"; }
  int chunk_rows() const { return device_.chunk_rows; }
  size_t kv_page_bytes(const KvShape& shape) const { return device_.kv_page_bytes(shape); }
  size_t delta_state_bytes(const DeltaNetShape& shape) const { return device_.delta_state_bytes(shape); }

  // Whether it has failed for good, so that its models must be loaded again. Any thread may ask.
  virtual bool is_lost() const { return false; }
  virtual DeviceSampler* sampler() { return nullptr; }
  virtual Uploads* uploads() { return nullptr; }  // Null in unified memory.
  // Where the host can reach unified memory, while nothing queued uses it. Otherwise null.
  virtual std::byte* host_address(DevicePtr<std::byte> memory) const { return memory.address; }

  // A backend that does its work as it is asked has nothing to add to these.
  virtual void submit() {}             // Starts on what is queued.
  virtual Fence fence() { return 0; }  // The same, and marks its end.
  virtual void wait_for(Fence /*fence*/) {}
  virtual void wait() {}  // For all that is queued.
  // These go around the operations of a pass, which tend to repeat those of an earlier one. A pass that throws, or
  // that lets another run between its layers, begins again without having ended.
  virtual void begin_pass() {}
  virtual void end_pass() {}

  virtual Buffer allocate(size_t bytes) = 0;  // Zeroed.
  virtual uint64_t bytes_in_use() const = 0;
  // `make_room` is told the size of each allocation beforehand, and may free memory for it.
  virtual void before_allocating(std::function<void(size_t)> make_room) = 0;

  // Reads an entry of a packed file.
  virtual void load(const File& file, const PackedEntry& entry, DevicePtr<std::byte> to) = 0;
  virtual void write_bytes(std::span<const std::byte> bytes, DevicePtr<std::byte> to) = 0;
  // Where the host will find these bytes once all that is now queued has run. They last until the next operation or
  // view of that memory.
  virtual const std::byte* fetch_bytes(DevicePtr<const std::byte> from, size_t size) = 0;

  template <class T>
  void write(std::span<const T> values, DevicePtr<T> to) {
    write_bytes(std::as_bytes(values), to.template as<std::byte>());
  }
  // Waits for all that is queued.
  template <class T>
  std::span<const T> view(DevicePtr<T> from, size_t count) {
    const std::span<const T> values = fetch(from, count);
    wait();
    return values;
  }
  // The same in two steps, which wait for nothing that is queued between them.
  template <class T>
  PendingView<T> start_view(DevicePtr<T> from, size_t count) {
    const std::span<const T> values = fetch(from, count);
    return {values, fence()};
  }
  template <class T>
  std::span<const T> finish_view(const PendingView<T>& pending) {
    wait_for(pending.fence);
    return pending.values;
  }

  // The operations of `work` may run beside those that follow, until `join`. Neither side may touch what the other
  // writes, and `work` views nothing.
  virtual void run_aside(FunctionRef<void()> work) { work(); }
  virtual void join() {}

  // Runs the caller's own work on any threads that the backend has. Each is numbered below DeviceInfo::threads.
  virtual void on_threads(int count, FunctionRef<void(int item, int thread)> work) {
    for (int item = 0; item < count; ++item) work(item, 0);
  }

  // Copies rows, as they are encoded, into another matrix of the same columns and encoding. No two go to one place.
  virtual void copy_rows(const Matrix& from, std::span<const RowMove> moves, DevicePtr<std::byte> to) = 0;

  // Matrices, norms, places and page tables must come from `load`, `write` or `copy_rows`: a backend may read them
  // ahead of their turn.
  virtual void embed(const Matrix& table, DevicePtr<const TokenId> tokens, int rows, float scale,
                     DevicePtr<float> out) = 0;
  virtual void copy(DevicePtr<const float> from, size_t count, DevicePtr<float> to) = 0;
  virtual void clear(DevicePtr<float> values, size_t count) = 0;
  virtual void sum_rows(const RowSum& sum) = 0;
  virtual void map_rows(const RowMap& map) = 0;

  // No output may overlap the input.
  virtual void project(const Input& input, std::span<const Projection> projections) = 0;
  // out = activation(gate input) * (up input). The two matrices have the same layout.
  virtual void project_gated(const Input& input, const Matrix& gate, const Matrix& up, Activation activation,
                             DevicePtr<float> out) = 0;

  virtual void route(const Routing& routing) = 0;
  // Adds to each row, for each of these experts that it is routed to, the expert's result times the route's weight.
  // Unless results are kept apart, the experts must come in ascending order over all the calls for a pass: that is the
  // order of the sum.
  virtual void apply_experts(const ExpertPass& pass, std::span<const ExpertWeights> experts) = 0;
  // The same for all of a layer's experts, which lie one after another from `first`, except that `out` counts as 0.
  // Returns how many of them the rows
  // used, or 0 if it would have to wait to know.
  virtual int apply_resident_experts(const ExpertPass& pass, DevicePtr<const std::byte> first, int count) = 0;

  // Fills [rows][cosines, sines][pairs].
  virtual void rope_cos_sin(DevicePtr<const float> frequencies, int pairs, DevicePtr<const RowPlace> places, int rows,
                            DevicePtr<float> cos_sin) = 0;
  // Turns the queries and keys, stores each row's key and value in its slot, then attends to what each row sees.
  virtual void attend(const Attention& attention) = 0;
  // Copies slot base + path[i] to slot base + i, for ascending i.
  virtual void compact_kv(const KvPages& cache, int base, std::span<const int> path) = 0;
  virtual void copy_kv_page(const KvShape& shape, DevicePtr<const std::byte> from, DevicePtr<std::byte> to) = 0;

  virtual void convolve(const Convolution& convolution) = 0;
  virtual void delta_net(const DeltaNet& net) = 0;
  // Steps from `state` through the nodes of the path into `next_state`, with no rows and no results.
  virtual void advance_delta_net(const DeltaNet& net, std::span<const int> path) = 0;

  // Wider operations. Each is by default composed of those above, and a backend may fuse it.

  // All have the same rows and width. Any two of their inputs and outputs are the same or apart.
  virtual void sum_rows_in_turn(std::span<const RowSum> sums);
  // The convolution makes the net's `mixed` rows. Any projection is of the net's results.
  virtual void delta_block(const Convolution& convolution, const DeltaNet& net, const Projection* projection);
  // Takes many layers along one path, which ascends. No two share a state.
  virtual void advance(std::span<const DeltaNet> nets, std::span<const HistoryStep> histories,
                       std::span<const int> path);

 private:
  template <class T>
  std::span<const T> fetch(DevicePtr<T> from, size_t count) {
    return {reinterpret_cast<const T*>(fetch_bytes(from.template as<const std::byte>(), count * sizeof(T))), count};
  }

  DeviceInfo device_;
};

}  // namespace coppice
