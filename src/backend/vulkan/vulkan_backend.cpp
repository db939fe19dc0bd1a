#include "backend/vulkan/vulkan_backend.h"

#include <fmt/core.h>

#include "base/finally.h"

namespace coppice {
namespace {

// They keep the GPU busy while the rest of a pass is recorded.
constexpr int kFirstLaunches = 32;

}  // namespace

VulkanBackend::VulkanBackend(const DeviceInfo& device, std::shared_ptr<vulkan::Context> context,
                             const vulkan::Traits& traits)
    : GpuBackend(device, std::make_unique<vulkan::Driver>(std::move(context), traits.unified)),
      driver_(static_cast<vulkan::Driver&>(driver())),
      queue_(driver_.queue()),
      traits_(traits) {}

// A term for each large kind of vulkan::Scratch.
uint64_t VulkanBackend::scratch_bytes(const DeviceInfo& device, const Workload& workload) {
  const uint64_t rows = device.chunk_rows;
  const uint64_t routes = std::min<uint64_t>(vulkan::most_routes_at_once(device.unified),
                                             uint64_t{1} * workload.routed_rows * workload.extents.active_experts);
  // A prepared value takes at most a float, and the residual may be wanted in two forms.
  const uint64_t prepared = sizeof(float) * std::max(rows * std::max(workload.extents.columns, 2 * workload.width),
                                                     routes * workload.expert_width);
  const uint64_t bare_sums = std::min<uint64_t>(2 * prepared, vulkan::kMostBareSumBytes);
  const uint64_t hidden = sizeof(float) * routes * std::max(workload.width, workload.expert_width);
  const uint64_t head_bytes = sizeof(float) * workload.heads * (workload.extents.head_dim + vulkan::kDimRun);
  const uint64_t row_partials = head_bytes * (workload.context / vulkan::kSpan + 1);
  const uint64_t partials = std::clamp<uint64_t>(vulkan::kMostPartialBytes, row_partials, 64 * row_partials);
  const uint64_t all = prepared + bare_sums + hidden + rows * head_bytes + partials;
  return all + all / 4;  // As they grow.
}

vulkan::Address VulkanBackend::scratch(vulkan::Scratch which, size_t bytes) {
  Buffer& buffer = scratch_.at(queue_.is_aside() ? 1 : 0).at(static_cast<size_t>(which));
  return vulkan::address_of(DevicePtr<std::byte>{reserve(buffer, bytes)});
}

std::string VulkanBackend::description() const {
  constexpr std::array kProducts = {"portable", "dot products", "cooperative matrices"};
  return fmt::format("vulkan ({}, {})", device().name, kProducts.at(static_cast<size_t>(traits_.products)));
}

void VulkanBackend::begin_pass() { queue_.open_with(kFirstLaunches); }

void VulkanBackend::run_aside(FunctionRef<void()> work) {
  queue_.set_aside(true);
  const Finally back([&] { queue_.set_aside(false); });
  work();
}

void VulkanBackend::copy_rows(const Matrix& from, std::span<const RowMove> moves, DevicePtr<std::byte> to) {
  vulkan::in_batches(static_cast<int>(moves.size()), vulkan::Queue::kMostGroups, [&](int first, int count) {
    const auto bytes = std::as_bytes(moves.subspan(first, count));
    std::byte* staged = stage(bytes.size());
    std::ranges::copy(bytes, staged);
    vulkan::copy_rows(queue_, from, driver_.address_of_pinned(staged), count, to);
  });
}

void VulkanBackend::apply_experts(const ExpertPass& pass, std::span<const ExpertWeights> experts) {
  if (experts.empty()) return;
  const int count = std::ranges::max(experts, {}, &ExpertWeights::expert).expert + 1;
  std::vector<vulkan::Address> starts(count);
  for (const auto& [expert, start] : experts) starts[expert] = vulkan::address_of(start);
  const vulkan::Address table = scratch(vulkan::Scratch::kExpertTable, sizeof(table) * vulkan::kMostExperts);
  write<vulkan::Address>(starts, vulkan::device_pointer<vulkan::Address>(table));
  vulkan::apply_experts(*this, pass, {.table = table, .experts = count, .present = static_cast<int>(experts.size())});
}

int VulkanBackend::apply_resident_experts(const ExpertPass& pass, DevicePtr<const std::byte> first, int count) {
  vulkan::apply_experts(*this, pass, {.first = vulkan::address_of(first), .experts = count, .present = count});
  return 0;
}

// A commit compacts each layer in turn, and they can all share a level.
void VulkanBackend::compact_kv(const KvPages& cache, int base, std::span<const int> path) {
  if (path.empty() || path.back() + 1 == std::ssize(path)) return;  // Each is in its place.
  const vulkan::Address table = vulkan::address_of(cache.table);
  if (compacted_at_ != queue_.launches() || std::ranges::count(compacted_, table) > 0) compacted_.clear();
  if (!compacted_.empty()) queue_.beside();
  vulkan::compact_kv(queue_, cache, base, path);
  compacted_.push_back(table);
  compacted_at_ = queue_.launches();
}

void VulkanBackend::delta_block(const Convolution& convolution, const DeltaNet& net, const Projection* projection) {
  vulkan::convolve(queue_, convolution);
  vulkan::delta_net(*this, net, projection);
}

void VulkanBackend::advance(std::span<const DeltaNet> nets, std::span<const HistoryStep> histories,
                            std::span<const int> path) {
  if (std::ranges::any_of(histories, [](const HistoryStep& step) { return step.kept > vulkan::kMostHistory; })) {
    return Backend::advance(nets, histories, path);
  }
  const uint64_t before = queue_.launches();
  const auto share_level = [&] {
    if (queue_.launches() > before) queue_.beside();
  };
  for (const DeltaNet& net : nets) {
    share_level();
    vulkan::advance_delta_net(queue_, net, path);
  }
  for (const HistoryStep& step : histories) {
    share_level();
    vulkan::advance_history(queue_, step, path);
  }
  if (!nets.empty() && !traits_.unified)
    queue_.flush();  // It is long, and can run while the host turns to the next step.
}

}  // namespace coppice
