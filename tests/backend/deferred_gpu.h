#pragma once

#ifndef _WIN32
#include <sys/mman.h>
#endif

#include <algorithm>
#include <cstring>
#include <deque>
#include <thread>

#include "backend/devices.h"
#include "backend/gpu/gpu_backend.h"
#include "backend/vulkan_presence.h"
#include "base/error.h"
#include "base/platform.h"

// A GPU for machines that have none. Its kernels are the CPU's, so its results are the CPU's to the bit, but nothing
// runs until the host waits for it. Unless its memory is unified, the host crashes if it touches that.
namespace coppice {

class DeferredDriver final : public gpu::Driver, public Uploads {
 public:
  static constexpr size_t kAddressSpace = size_t{2} << 30;
  std::chrono::milliseconds finish_time{};  // From which a cache judges the speed of the link.

  DeferredDriver(bool unified, size_t most_pinned)
      : unified_(unified), most_pinned_(most_pinned), base_(platform::map_pages(kAddressSpace)) {}
  DeferredDriver(const DeferredDriver&) = delete;
  DeferredDriver& operator=(const DeferredDriver&) = delete;
  ~DeferredDriver() override { platform::unmap_pages(base_, kAddressSpace); }

  void queue(std::function<void()> work) { queued_.push_back(std::move(work)); }
  // Throws for an address in another backend's memory.
  template <class T>
  void check_own(DevicePtr<T> memory) const {
    if (memory && reinterpret_cast<uintptr_t>(memory.address) - reinterpret_cast<uintptr_t>(base_) >= kAddressSpace) {
      throw std::logic_error("the GPU was given memory that is not its own");
    }
  }

  std::byte* allocate(size_t bytes) override {
    return bytes > free_bytes() ? nullptr : base_ + std::exchange(used_, used_ + round_up<size_t>(bytes, 4096));
  }
  void release(std::byte* /*block*/) override {}
  uint64_t free_bytes() const override { return kAddressSpace - used_; }
  std::shared_ptr<std::byte> allocate_pinned(size_t bytes) override {
    if (bytes > most_pinned_) fail(ErrorKind::kOutOfMemory, "cannot pin {} bytes", bytes);
    constexpr std::align_val_t kPage{4096};
    return {static_cast<std::byte*>(operator new(bytes, kPage)),
            [](std::byte* block) { operator delete(block, kPage); }};
  }
  std::byte* host_address(std::byte* memory) const override { return unified_ ? memory : nullptr; }

  void copy_in(std::span<const std::byte> pinned, std::byte* to) override {
    check_own(DevicePtr<std::byte>{to});
    queue([=] { std::ranges::copy(pinned, to); });
  }
  void copy_out(const std::byte* from, std::span<std::byte> pinned) override {
    check_own(DevicePtr<const std::byte>{from});
    queue([=] { std::copy_n(from, pinned.size(), pinned.data()); });
  }
  void zero(std::byte* block, size_t bytes) override {
    queue([=] { std::memset(block, 0, bytes); });
  }

  void submit() override {}
  Fence fence() override { return done_ + queued_.size(); }
  void wait_for(Fence fence) override {
    with_memory([&] {
      for (; done_ < fence; ++done_, queued_.pop_front()) queued_.front()();
    });
  }
  void wait() override { wait_for(fence()); }

  std::shared_ptr<void> pin(std::span<std::byte> /*pages*/) override { return nullptr; }
  uint64_t start(std::span<const std::byte> from, DevicePtr<std::byte> to) override {
    uploads_.emplace_back(from, to.address);
    return uploaded_ + uploads_.size();
  }
  void finish() override {
    std::this_thread::sleep_for(finish_time);
    with_memory([&] { upload_through(UINT64_MAX); });
  }
  void follow(uint64_t ticket) override {
    queue([=, this] { upload_through(ticket); });
  }

 private:
  // The host's touch of the device's memory then ends the test. That is left to the systems with mprotect.
  void hide([[maybe_unused]] bool is_hidden) {
#ifndef _WIN32
    ::mprotect(base_, kAddressSpace, is_hidden ? PROT_NONE : PROT_READ | PROT_WRITE);
#endif
  }

  void with_memory(FunctionRef<void()> work) {
    if (std::exchange(is_hidden_, false)) hide(false);
    work();
    // Hiding it is slow, so that is done for the first few passes, and then now and again.
    is_hidden_ = !unified_ && (++visits_ < 20 || visits_ % 37 == 0);
    if (is_hidden_) hide(true);
  }

  void upload_through(uint64_t ticket) {
    for (; uploaded_ < ticket && !uploads_.empty(); ++uploaded_, uploads_.pop_front()) {
      std::ranges::copy(uploads_.front().first, uploads_.front().second);
    }
  }

  bool unified_;
  size_t most_pinned_;
  std::byte* base_;
  std::deque<std::function<void()>> queued_;
  Fence done_ = 0;
  size_t used_ = 0;
  bool is_hidden_ = false;
  int visits_ = 0;
  std::deque<std::pair<std::span<const std::byte>, std::byte*>> uploads_;
  uint64_t uploaded_ = 0;
};

class DeferredGpu final : public gpu::GpuBackend {
 public:
  DeferredGpu(const DeviceInfo& device, size_t most_pinned)
      : GpuBackend(device, std::make_unique<DeferredDriver>(device.unified, most_pinned)),
        driver_(static_cast<DeferredDriver&>(driver())) {}

  Uploads* uploads() override { return device().unified ? nullptr : &driver_; }

  void copy_rows(const Matrix& from, std::span<const RowMove> moves, DevicePtr<std::byte> to) override {
    later([=, all = kept(moves)](Backend& cpu) { cpu.copy_rows(from, all, to); }, from.tiles, to);
  }
  void embed(const Matrix& table, DevicePtr<const TokenId> tokens, int rows, float scale,
             DevicePtr<float> out) override {
    later([=](Backend& cpu) { cpu.embed(table, tokens, rows, scale, out); }, table.tiles, tokens, out);
  }
  void copy(DevicePtr<const float> from, size_t count, DevicePtr<float> to) override {
    later([=](Backend& cpu) { cpu.copy(from, count, to); }, from, to);
  }
  void clear(DevicePtr<float> values, size_t count) override {
    later([=](Backend& cpu) { cpu.clear(values, count); }, values);
  }
  void sum_rows(const RowSum& sum) override {
    later([=](Backend& cpu) { cpu.sum_rows(sum); }, sum.input.values, sum.input.norm, sum.out);
  }
  void map_rows(const RowMap& map) override {
    later([=](Backend& cpu) { cpu.map_rows(map); }, map.values, map.scales, map.factors, map.out);
  }
  void project(const Input& input, std::span<const Projection> projections) override {
    for (Projection one : projections) {
      one.wanted_count = 0;
      later(
          [=, matrix = *one.matrix](Backend& cpu) mutable {
            one.matrix = &matrix;
            cpu.project(input, {&one, 1});
          },
          input.values, input.norm, one.matrix->tiles, one.out);
    }
  }
  void project_gated(const Input& input, const Matrix& gate, const Matrix& up, Activation activation,
                     DevicePtr<float> out) override {
    later([=](Backend& cpu) { cpu.project_gated(input, gate, up, activation, out); }, input.values, up.tiles, out);
  }
  void route(const Routing& routing) override {
    later([=](Backend& cpu) { cpu.route(routing); }, routing.logits, routing.routes);
  }
  void apply_experts(const ExpertPass& pass, std::span<const ExpertWeights> experts) override {
    later([=, all = kept(experts)](Backend& cpu) { cpu.apply_experts(pass, all); }, pass.input.values, pass.out);
  }
  int apply_resident_experts(const ExpertPass& pass, DevicePtr<const std::byte> first, int count) override {
    later([=](Backend& cpu) { cpu.apply_resident_experts(pass, first, count); }, pass.input.values, first, pass.out);
    return 0;
  }
  void rope_cos_sin(DevicePtr<const float> frequencies, int pairs, DevicePtr<const RowPlace> places, int rows,
                    DevicePtr<float> cos_sin) override {
    later([=](Backend& cpu) { cpu.rope_cos_sin(frequencies, pairs, places, rows, cos_sin); }, places, cos_sin);
  }
  void attend(const Attention& attention) override {
    later([=](Backend& cpu) { cpu.attend(attention); }, attention.places, attention.cache.table, attention.out);
  }
  void compact_kv(const KvPages& cache, int base, std::span<const int> path) override {
    later([=, all = kept(path)](Backend& cpu) { cpu.compact_kv(cache, base, all); }, cache.table);
  }
  void copy_kv_page(const KvShape& shape, DevicePtr<const std::byte> from, DevicePtr<std::byte> to) override {
    later([=](Backend& cpu) { cpu.copy_kv_page(shape, from, to); }, from, to);
  }
  void convolve(const Convolution& convolution) override {
    later([=](Backend& cpu) { cpu.convolve(convolution); }, convolution.history, convolution.out);
  }
  void delta_net(const DeltaNet& net) override {
    later([=](Backend& cpu) { cpu.delta_net(net); }, net.state, net.out);
  }
  void advance_delta_net(const DeltaNet& net, std::span<const int> path) override {
    later([=, all = kept(path)](Backend& cpu) { cpu.advance_delta_net(net, all); }, net.state);
  }

 private:
  template <class T>
  static std::vector<T> kept(std::span<const T> values) {
    return {values.begin(), values.end()};
  }

  template <class Work, class... Memory>
  void later(Work work, Memory... memory) {
    (driver_.check_own(memory), ...);
    driver_.queue([cpu = cpu_, work]() mutable { work(*cpu); });
  }

  DeferredDriver& driver_;
  std::shared_ptr<Backend> cpu_ = make_backend(kHostDevice, 1);
};

inline DeviceInfo deferred_gpu(bool unified, size_t most_pinned = SIZE_MAX) {
  DeviceInfo device = choose_devices(kHostDevice, 1).host;
  device.id = device.kind = "deferred";
  device.name = "test GPU";
  device.is_gpu = true;
  device.unified = unified;
  device.chunk_rows = 256;
  device.memory_bytes = device.free_bytes = DeferredDriver::kAddressSpace / 2;
  device.make_backend = [=](const DeviceInfo& self) { return std::make_unique<DeferredGpu>(self, most_pinned); };
  return device;
}

// As choose_devices. It also knows "separate" and "unified" for a deferred GPU with that kind of memory, and
// "vulkan_flipped".
inline Devices test_devices(std::string_view choice, int threads = 2) {
  if (choice.starts_with("vulkan")) {
    return {choose_devices(kHostDevice, threads).host, vulkan_device(choice == "vulkan_flipped"), true};
  }
  if (choice != "separate" && choice != "unified") return choose_devices(choice, threads);
  return {choose_devices(kHostDevice, threads).host, deferred_gpu(choice == "unified"), true};
}

inline std::unique_ptr<Backend> make_test_backend(std::string_view choice, int threads = 2) {
  const Devices devices = test_devices(choice, threads);
  const DeviceInfo device = devices.gpu.value_or(devices.host);
  return device.make_backend(device);
}

}  // namespace coppice
