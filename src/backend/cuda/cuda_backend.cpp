#include "backend/cuda/cuda_backend.h"

#include <algorithm>
#include <bit>

#include "base/finally.h"
#include "format/checked_reads.h"

namespace coppice {
namespace {

constexpr size_t kStagingBytes = 16 << 20;
constexpr size_t kStagedPiece = 2 << 20;
// Up to here a kernel moves bytes to or from the host, as part of a graph. A copy engine is quicker for more.
constexpr size_t kMostKernelCopyBytes = 64 << 10;
constexpr size_t kOpeningLaunches = 32;  // They keep the GPU busy while the rest of a pass is recorded.

uint64_t path_bits(std::span<const int> path) {
  uint64_t bits = 0;
  for (const int node : path) bits |= uint64_t{1} << node;
  return bits;
}

}  // namespace

CudaBackend::CudaBackend(cuda::Device device)
    : device_(std::move(device)),
      staging_(cuda::allocate_pinned(kStagingBytes)),
      queue_(device_.overlaps_kernels),
      memory_(queue_) {}

// Enough rows to give each multiprocessor a few pieces of every product.
int CudaBackend::chunk_rows() const { return device_.multiprocessors >= 64 ? 2048 : 512; }

Buffer CudaBackend::allocate(size_t bytes) {
  if (make_room_) make_room_(bytes);
  Buffer buffer = memory_.allocate(bytes);
  queue_.join();  // The other side may have been using the memory.
  cuda::clear_words(queue_, buffer.as<std::byte>().address, ceil_div(bytes, sizeof(uint32_t)));
  return buffer;
}

std::byte* CudaBackend::scratch(cuda::Scratch which, size_t bytes) {
  Buffer& buffer = scratch_.at(queue_.is_aside() ? 1 : 0).at(static_cast<size_t>(which));
  if (buffer.size() < bytes) {
    buffer = {};
    buffer = allocate(round_up(bytes, std::bit_floor(bytes) / 4 + 1));
  }
  return buffer.as<std::byte>().address;
}

void CudaBackend::wait() {
  queue_.wait();
  staged_ = 0;
}

std::byte* CudaBackend::stage(size_t bytes) {
  if (staged_ + bytes > kStagingBytes) wait();
  return staging_.get() + std::exchange(staged_, staged_ + round_up<size_t>(bytes, 256));
}

void CudaBackend::load(const File& file, const PackedEntry& entry, DevicePtr<std::byte> to) {
  // Whole pieces of the entry where they fit, since one that is cut has to be read twice.
  const uint64_t step =
      entry.piece_bytes > kStagedPiece ? kStagedPiece : kStagedPiece / entry.piece_bytes * entry.piece_bytes;
  for (uint64_t start = 0; start < entry.size; start += step) {
    const size_t size = std::min(step, entry.size - start);
    std::byte* piece = stage(size);
    read_checked(file, entry, start, {piece, size});
    cuda::check(cudaMemcpyAsync(to.address + start, piece, size, cudaMemcpyHostToDevice, queue_.flush()),
                "loading weights");
  }
}

void CudaBackend::write_bytes(std::span<const std::byte> bytes, DevicePtr<std::byte> to) {
  for (size_t start = 0; start < bytes.size(); start += kStagedPiece) {
    const size_t size = std::min(kStagedPiece, bytes.size() - start);
    std::byte* piece = stage(size);
    std::copy_n(&bytes[start], size, piece);
    if (size <= kMostKernelCopyBytes) {
      cuda::copy_bytes(queue_, piece, size, to.address + start, true);  // Later kernels read it without waiting.
    } else {
      cuda::check(cudaMemcpyAsync(to.address + start, piece, size, cudaMemcpyHostToDevice, queue_.flush()),
                  "taking data");
    }
  }
}

const std::byte* CudaBackend::copy_to_mirror(DevicePtr<const std::byte> from, size_t size) {
  std::byte* mirror = memory_.mirror(from.address, size);
  if (size <= kMostKernelCopyBytes) {
    cuda::copy_bytes(queue_, from.address, size, mirror);
  } else {
    cuda::check(cudaMemcpyAsync(mirror, from.address, size, cudaMemcpyDeviceToHost, queue_.flush()), "giving results");
  }
  return mirror;
}

void CudaBackend::expect_view(DevicePtr<const std::byte> from, size_t size) {
  std::swap(expected_[0], expected_[1]);
  ExpectedView& view = expected_[0];
  view.from = nullptr;
  view.mirror = copy_to_mirror(from, size);
  view.copied.record(queue_.flush());
  view.from = from.address;
  view.size = size;
}

const std::byte* CudaBackend::view_bytes(DevicePtr<const std::byte> from, size_t size) {
  for (ExpectedView& view : expected_) {
    if (view.from != from.address || view.size != size) continue;
    view.from = nullptr;
    queue_.flush();
    view.copied.wait();
    return view.mirror;
  }
  const std::byte* mirror = copy_to_mirror(from, size);
  wait();
  return mirror;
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
  // A pass starts here. The commit before it can run meanwhile, and its shape stays out of the pass's graph.
  if (queue_.unsent() > 1) queue_.flush();                   // One launch is that of the tokens.
  for (ExpectedView& view : expected_) view.from = nullptr;  // Left by a pass that threw.
  queue_.open_with(kOpeningLaunches);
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
  cuda::compact_kv(queue_, cache, base, path_bits(path));
}

void CudaBackend::advance_delta_net(const DeltaNet& net, std::span<const int> path) {
  cuda::advance_delta_net(queue_, net, path_bits(path));
  queue_.cut_run_here();
}

}  // namespace coppice
