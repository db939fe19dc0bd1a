// gpu_passes FILE [CONTEXT] times a packed model's prefill, plain decoding and tree passes on the GPU, without
// sampling.

#include <algorithm>

#include "backend/cuda/cuda_backend.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/system.h"
#include "model/model_info.h"
#include "model/prefill.h"

namespace coppice {
namespace {

constexpr int kPromptTokens = 1357;

// Waits for the logits, but leaves all except the first on the GPU.
class UnreadBackend final : public CudaBackend {
 public:
  const std::byte* view_bytes(DevicePtr<const std::byte> from, size_t /*size*/) override {
    return CudaBackend::view_bytes(from, sizeof(float));
  }
};

// Of the repeats that follow those in which graphs are made.
double median_ms(int repeats, const std::function<void()>& run) {
  std::vector<double> times;
  for (int i = repeats > 5 ? -5 : -1; i < repeats; ++i) {
    const Stopwatch watch;
    run();
    if (i >= 0) times.push_back(1000 * watch.seconds());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void time_model(const PackedFile& file, int context) {
  UnreadBackend backend;
  const ModelInfo info = read_model_info(file);
  Model model(backend, file, info.spec);
  fmt::print("{}{} on {}\n", info.source, info.random_weights ? " (random weights)" : "", backend.description());
  std::vector<TokenId> text(std::max(kPromptTokens, context));
  for (size_t i = 0; i < text.size(); ++i) text[i] = static_cast<TokenId>(mix64(i + 1) % info.spec.vocab);

  const double prefill_ms = median_ms(3, [&] {
    Sequence fresh = model.new_sequence();
    prefill(model, fresh, std::span(text).first(kPromptTokens), true);
  });
  fmt::print("prefill of {}: {:.1f} ms, {:.0f} tok/s\n", kPromptTokens, prefill_ms, 1000 * kPromptTokens / prefill_ms);

  Sequence sequence = model.new_sequence();
  prefill(model, sequence, std::span(text).first(context), true);
  const auto pass = [&](int nodes) {
    TokenTree tree;  // A third of the nodes form a trunk, and the rest hang from it.
    for (int i = 0; i < nodes; ++i) {
      tree.add(text[(sequence.length() + i) % text.size()], i % 3 == 0 ? std::max(i - 3, -1) : i / 6 * 3);
    }
    model.forward({.sequence = &sequence, .tree = &tree, .logit_rows = nodes});
  };
  double one_ms = 0;
  for (const int nodes : {1, 2, 4, 8, 16, 32}) {
    const double ms = median_ms(15, [&] { pass(nodes); });
    if (nodes == 1) one_ms = ms;
    fmt::print("pass of {} after {}: {:.3f} ms, {:.2f}x\n", nodes, context, ms, ms / one_ms);
  }

  const auto step = [&] {
    pass(1);
    sequence.commit(std::array{0});
  };
  const double step_ms = median_ms(55, step);
  const WeightTraffic traffic = model.traffic();
  fmt::print("plain decoding: {:.3f} ms, {:.0f} tok/s, {:.0f} GB/s of weights\n", step_ms, 1000 / step_ms,
             static_cast<double>(traffic.shared + traffic.row_experts) / step_ms / 1e6);
  const cuda::Queue::Counts before = backend.queue().counts();
  step();
  const cuda::Queue::Counts after = backend.queue().counts();
  fmt::print("a step: {} kernels replayed, {} of them changed, {} launched singly, {} waits\n",
             after.replayed - before.replayed, after.changed - before.changed, after.launched - before.launched,
             after.waits - before.waits);
}

}  // namespace
}  // namespace coppice

int main(int argc, char** argv) {
  try {
    if (argc < 2) coppice::fail(coppice::ErrorKind::kInvalidArgument, "usage: gpu_passes FILE [CONTEXT]");
    coppice::time_model(coppice::PackedFile(argv[1]), argc > 2 ? std::max(std::stoi(argv[2]), 1) : 128);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
