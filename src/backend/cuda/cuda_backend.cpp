#include "backend/cuda/cuda_backend.h"

#include <algorithm>

#include "backend/gpu/path_bits.h"
#include "base/finally.h"

namespace coppice {
namespace {

constexpr size_t kOpeningLaunches = 32;  // They keep the GPU busy while the rest of a pass is recorded.

}  // namespace

CudaBackend::CudaBackend(const DeviceInfo& device, const cuda::Card& card)
    : GpuBackend(device, std::make_unique<cuda::Driver>(card)),
      cuda_driver_(static_cast<cuda::Driver&>(driver())),
      queue_(cuda_driver_.queue()) {}

// A term for each large kind of cuda::Scratch.
uint64_t CudaBackend::scratch_bytes(const DeviceInfo& device, const Workload& workload) {
  constexpr uint64_t kTreeRows = 64;
  const uint64_t routes =
      std::min<uint64_t>(cuda::kMostRoutesAtOnce, uint64_t{1} * workload.routed_rows * workload.extents.active_experts);
  // An input is a half for each value, and as much again for each other form or for what rounding left over.
  const uint64_t row_halves =
      std::max({workload.extents.columns, 4 * workload.width, 2 * workload.heads * workload.extents.head_dim});
  const uint64_t inputs = sizeof(uint16_t) * std::max(device.chunk_rows * row_halves, routes * workload.expert_width);
  // Attention's are at most for each 64 positions of each row, as far as their limit, and then for one more row.
  const uint64_t row_partials =
      sizeof(float) * workload.heads * (workload.extents.head_dim + 64) * (workload.context / 64 + 1);
  const uint64_t partials = std::max(std::min(kTreeRows * row_partials, cuda::kMostPartialBytes + row_partials),
                                     sizeof(float) * routes * workload.width);
  const uint64_t hidden = std::max(sizeof(float) * routes * workload.expert_width,
                                   std::min(sizeof(float) * device.chunk_rows * row_halves, cuda::kMostBareSumBytes));
  const uint64_t adjusted = sizeof(float) * kTreeRows / 2 * workload.vocab;
  const uint64_t all = inputs + partials + hidden + adjusted;
  return all + all / 4;  // As they grow.
}

std::byte* CudaBackend::scratch(cuda::Scratch which, size_t bytes) {
  return reserve(scratch_.at(queue_.is_aside() ? 1 : 0).at(static_cast<size_t>(which)), bytes);
}

// The commit before it can run meanwhile, and its shape stays out of the pass's graph.
void CudaBackend::begin_pass() {
  if (queue_.unsent() > 1) queue_.flush();  // One launch is that of its tokens.
  queue_.open_with(kOpeningLaunches);
}

std::span<const Drawn> CudaBackend::draw(const Draws& draws) {
  const size_t rows = draws.rows.size();
  const std::array parts = {std::as_bytes(draws.rows), std::as_bytes(draws.edits), std::as_bytes(draws.masks)};
  std::array<size_t, 4> starts = {rows * sizeof(Drawn)};
  for (size_t i = 0; i < parts.size(); ++i) starts.at(i + 1) = starts.at(i) + round_up<size_t>(parts.at(i).size(), 16);
  const DevicePtr<std::byte> base{scratch(cuda::Scratch::kDraws, starts.back())};
  for (size_t i = 0; i < parts.size(); ++i) write_bytes(parts.at(i), base + starts.at(i));
  cuda::draw(*this, {draws.logits.address, static_cast<int>(rows), draws.stride, (base + starts[0]).as<Draw>().address,
                     (base + starts[1]).as<LogitEdit>().address, (base + starts[2]).as<uint32_t>().address,
                     base.as<Drawn>().address});
  const auto drawn = view(base.as<const Drawn>(), rows);
  drawn_.assign(drawn.begin(), drawn.end());
  return drawn_;
}

std::span<const Selected> CudaBackend::select_best(const SplitRows& rows, int count) {
  const size_t all = static_cast<size_t>(rows.rows) * count;
  const auto out = DevicePtr<std::byte>{scratch(cuda::Scratch::kSelected, all * sizeof(Selected))}.as<Selected>();
  cuda::select_best(queue_, rows, count, out.address);
  return view(out, all);
}

std::span<const float> CudaBackend::gather(DevicePtr<const float> values, std::span<const int32_t> places) {
  gathered_.clear();
  while (!places.empty()) {
    const size_t count = std::min(places.size(), kStagedPiece / sizeof(float));
    std::byte* piece = stage(count * (sizeof(int32_t) + sizeof(float)));
    auto* staged = reinterpret_cast<int32_t*>(piece);
    auto* out = reinterpret_cast<float*>(staged + count);
    std::copy_n(places.begin(), count, staged);
    cuda::gather(queue_, values.address, {staged, count}, out);
    wait();
    gathered_.insert(gathered_.end(), out, out + count);
    places = places.subspan(count);
  }
  return gathered_;
}

void CudaBackend::run_aside(FunctionRef<void()> work) {
  queue_.set_aside(true);
  const Finally back([&] { queue_.set_aside(false); });
  work();
}

void CudaBackend::copy_rows(const Matrix& from, std::span<const RowMove> moves, DevicePtr<std::byte> to) {
  constexpr size_t kMostMoves = 32768;  // A grid is less than twice as high.
  for (size_t first = 0; first < moves.size(); first += kMostMoves) {
    const auto some = moves.subspan(first, std::min(kMostMoves, moves.size() - first));
    auto* staged = reinterpret_cast<RowMove*>(stage(some.size_bytes()));
    std::ranges::copy(some, staged);
    cuda::copy_rows(queue_, from, {staged, some.size()}, to.address);
  }
}

void CudaBackend::embed(const Matrix& table, DevicePtr<const TokenId> tokens, int rows, float scale,
                        DevicePtr<float> out) {
  cuda::embed(queue_, table, tokens.address, rows, scale, out.address);
}

void CudaBackend::apply_experts(const ExpertPass& pass, std::span<const ExpertWeights> experts) {
  if (experts.empty()) return;
  // It never shrinks, so that a graph's arguments stay as they are.
  const size_t count = std::ranges::max(experts, {}, &ExpertWeights::expert).expert + 1;
  expert_table_.assign(std::max(count, expert_table_.size()), nullptr);
  for (const auto& [expert, start] : experts) expert_table_[expert] = start.address;
  const auto bytes = std::as_bytes(std::span(expert_table_));
  const DevicePtr<std::byte> table{scratch(cuda::Scratch::kExpertTable, bytes.size())};
  write_bytes(bytes, table);
  cuda::apply_experts(*this, pass, {nullptr, table.as<const std::byte*>().address, 0, std::ssize(expert_table_)});
}

int CudaBackend::apply_resident_experts(const ExpertPass& pass, DevicePtr<const std::byte> first, int count) {
  cuda::apply_experts(*this, pass, {first.address, nullptr, pass.layout.bytes, count});
  return 0;
}

void CudaBackend::compact_kv(const KvPages& cache, int base, std::span<const int> path) {
  cuda::compact_kv(queue_, cache, base, gpu::path_bits(path));
}

void CudaBackend::advance(std::span<const DeltaNet> nets, std::span<const HistoryStep> histories,
                          std::span<const int> path) {
  if (!nets.empty()) {
    cuda::advance_delta_nets(queue_, nets, gpu::path_bits(path));
    queue_.flush();  // It is long, and can run while the host turns to the next step.
  }
  Backend::advance({}, histories, path);
}

}  // namespace coppice
