#include "plan/planner.h"

#include <algorithm>

#include "base/error.h"
#include "decode/pass_costs.h"
#include "model/model.h"
#include "plan/budget.h"
#include "plan/pool_planner.h"

namespace coppice {
namespace {

constexpr int kShortestPlannedContext = 256;
constexpr int kContextWorthAGpu = 2048;
constexpr int kContextWorthStreaming = 4096;  // Experts stay in memory if that leaves a window this long.
// In a split, each token of the window costs the GPU layers. It gets this many, or what a share of the budget holds.
constexpr int kShortestSplitContext = 8192;
constexpr uint64_t kSplitStateShare = 8;
constexpr int kSplitChunkRows = 512;  // The host's layers set a prompt's pace, so more rows would only take room.

constexpr uint64_t kExpertHostScratchBytes = uint64_t{16} << 20;  // For the experts that run there.
constexpr uint64_t kPinnedBytesPerTableByte = 256;                // A card keeps page tables for the RAM that it reads.

struct Budget {
  uint64_t bytes;
  uint64_t limit;  // What the user asked for, or 0.
  bool is_gpus;
};

Budget budget_of(const DeviceInfo& device, const PlanOptions& options, const DeviceInfo& host) {
  const Budget hosts{host_budget(options.memory, host), options.memory, false};
  const Budget own{gpu_budget(options.gpu_memory, device), options.gpu_memory, true};
  return !device.is_gpu || (device.unified && hosts.bytes <= own.bytes) ? hosts : own;
}

// A server's share for requests grows with its budget.
uint64_t with_request_share(uint64_t bytes) {
  uint64_t budget = bytes;
  while (budget < bytes + request_share(budget)) budget = bytes + request_share(budget);
  return budget;
}

[[noreturn]] void refuse_budget(const Budget& budget, uint64_t needed, int context, const PlanOptions& options) {
  if (!budget.is_gpus && options.reserved > 0) needed = with_request_share(needed - options.reserved);
  const char* capped = budget.is_gpus ? "that is free" : "that this machine allows";
  const char* source = budget.limit == 0 ? "that is free" : budget.limit > budget.bytes ? capped : "allowed";
  fail(ErrorKind::kOutOfMemory,
       "the {} MiB of {}memory {} is too little: with a window of {} tokens, the smallest that works is --{}memory {}M",
       budget.bytes >> 20, budget.is_gpus ? "GPU " : "", source, context, budget.is_gpus ? "gpu-" : "",
       ceil_div(needed, uint64_t{1} << 20));
}

class Planner {
 public:
  Planner(const PlanRequest& request, const DeviceInfo& host)
      : request_(request), options_(request.options), spec_(request.target.info.spec), host_(host) {}

  MemoryPlan whole_on(const DeviceInfo& device) const {
    const PoolPlanner pool(request_, device, spec_.all_layers(), prefill_rows(device));
    const Budget budget = budget_of(device, options_, host_);
    const auto needed = [&](int context, bool streams) { return least(pool, context, streams).total(); };
    const int shortest = wanted_or(kShortestPlannedContext);
    const bool streams = pool.has_experts() && needed(wanted_or(kContextWorthStreaming), false) > budget.bytes &&
                         needed(shortest, true) < needed(shortest, false);
    if (needed(shortest, streams) > budget.bytes) refuse_budget(budget, needed(shortest, streams), shortest, options_);
    const int context = longest_context(shortest, [&](int longer) { return needed(longer, streams) <= budget.bytes; });
    MemoryPlan plan = least(pool, context, streams);
    pool.share_out(plan, budget.bytes, budget.limit > 0);
    return plan;
  }

  MemoryPlan with_gpu(const DeviceInfo& gpu, bool was_asked_for) const {
    std::optional<MemoryPlan> whole;
    try {
      whole = whole_on(gpu);
      if (whole->context >= wanted_or(kContextWorthAGpu)) return *whole;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kOutOfMemory || !can_split(gpu)) throw;
    }
    try {
      if (can_split(gpu)) return split(gpu);
    } catch (const Error&) {
      if (!whole) throw;
    }
    if (was_asked_for) return whole.value();
    fail(ErrorKind::kOutOfMemory, "the GPU has room for a window of only {} tokens", whole.value().context);
  }

  uint64_t least_on_host() const {
    const PoolPlanner pool(request_, host_, spec_.all_layers(), prefill_rows(host_));
    const int context = wanted_or(kContextWorthStreaming);
    return std::min(pool.least(context).total(), pool.least(context, pool.has_experts()).total());
  }

 private:
  // With the RAM that stands behind a card's streamed experts.
  MemoryPlan least(const PoolPlanner& pool, int context, bool streams) const {
    MemoryPlan plan = pool.least(context, streams);
    if (!streams || plan.device.unified) return plan;
    // Pinned memory cannot be given back, so some of what is merely free is left to others.
    const uint64_t ram = host_budget(options_.memory, host_) / 4 * (options_.memory > 0 ? 4 : 3);
    plan.expert_host = host_;
    plan.host_experts = std::min(pool.bytes_for_all_slots() + kExpertHostScratchBytes,
                                 ram - std::min(ram, pool.host_program_bytes(context)));
    plan.program += pool.bytes_for_all_slots() / kPinnedBytesPerTableByte;
    return plan;
  }

  int wanted_or(int context) const {
    return options_.context > 0 ? options_.context : std::min(context, spec_.context);
  }

  // The one that was asked for, or else the longest from `context` up that still `fits`.
  template <class Fits>
  int longest_context(int context, const Fits& fits) const {
    for (int stride = kMaxContext; options_.context == 0 && stride > 0; stride /= 2) {
      if (context + stride <= spec_.context && fits(context + stride)) context += stride;
    }
    return context;
  }

  int prefill_rows(const DeviceInfo& last) const {
    const DrafterSpec* drafter = request_.trained_drafter();
    return Model::prefill_rows(last, drafter != nullptr ? Features{drafter->tapped} : Features{});
  }

  // Layers that read another's KV, and an assistant, must be where that is.
  int most_host_layers() const {
    int most = spec_.all_layers().end - 1;
    for (const LayerSpec& layer : spec_.layers) {
      const auto* attention = std::get_if<AttentionSpec>(&layer.mixer);
      if (attention != nullptr && attention->kv_layer >= 0) most = std::min(most, attention->kv_layer);
    }
    if (const DrafterSpec* drafter = request_.trained_drafter(); drafter != nullptr && drafter->assistant) {
      most = std::min(most, std::ranges::min(assistant_sources(drafter->stack, spec_)));
    }
    return most;
  }

  // A mixture of experts streams them instead, and in unified memory a split would free nothing.
  bool can_split(const DeviceInfo& gpu) const {
    return !gpu.unified && !spec_.has_experts() && !spec_.is_encoder && most_host_layers() > 0;
  }

  // Gives the host the fewest of the first layers that let the GPU hold the rest.
  MemoryPlan split(DeviceInfo gpu) const {
    gpu.chunk_rows = std::min(gpu.chunk_rows, kSplitChunkRows);
    const Budget budget = budget_of(gpu, options_, host_);
    for (int first = 1;; ++first) {
      const PoolPlanner last(request_, gpu, {first, spec_.all_layers().end}, prefill_rows(gpu));
      const int shortest = wanted_or(kShortestSplitContext);
      const int context = longest_context(
          shortest, [&](int longer) { return last.state_bytes(longer) <= budget.bytes / kSplitStateShare; });
      if (last.least(context).total() <= budget.bytes) return with_host_part(last, gpu, first, context);
      if (first < most_host_layers()) continue;
      const uint64_t needed = last.least(shortest).total();
      if (needed > budget.bytes) refuse_budget(budget, needed, shortest, options_);
      return with_host_part(last, gpu, first, shortest);
    }
  }

  // The window shrinks if the host cannot hold its part of it.
  MemoryPlan with_host_part(const PoolPlanner& last, const DeviceInfo& gpu, int layers, int most_context) const {
    DeviceInfo host = host_;
    host.host_driver_bytes = gpu.host_driver_bytes;
    const PoolPlanner first(request_, host, {0, layers}, prefill_rows(gpu));
    const Budget budget = budget_of(host, options_, host);
    const int shortest = wanted_or(kContextWorthAGpu);
    if (const uint64_t needed = first.least(shortest).total(); needed > budget.bytes)
      refuse_budget(budget, needed, shortest, options_);
    const int context = longest_context(
        shortest, [&](int longer) { return longer <= most_context && first.least(longer).total() <= budget.bytes; });
    MemoryPlan part = first.least(context);
    first.share_out(part, budget.bytes, budget.limit > 0);
    MemoryPlan plan = last.least(context);
    last.share_out(plan, budget_of(gpu, options_, host).bytes, options_.gpu_memory > 0);
    plan.host_part = static_cast<const PoolPlan&>(part);
    return plan;
  }

  const PlanRequest& request_;
  const PlanOptions& options_;
  const ModelSpec& spec_;
  const DeviceInfo& host_;
};

void check_request(const PlanRequest& request) {
  const ModelInfo& info = request.target.info;
  const PlanOptions& options = request.options;
  if (options.parallel < 1 || options.parallel > PassCosts::kMaxRows) {
    fail(ErrorKind::kInvalidArgument, "from 1 to {} requests can run at once, not {}", PassCosts::kMaxRows,
         options.parallel);
  }
  if (info.is_drafter) {
    fail(ErrorKind::kInvalidArgument, "{} is a drafter, which cannot answer by itself: give it to --draft",
         info.source);
  }
  if (info.tower) fail(ErrorKind::kInvalidArgument, "{} is a vision tower, which cannot answer by itself", info.source);
  if (request.draft != nullptr && (info.embedder || request.draft->info.embedder))
    fail(ErrorKind::kInvalidArgument,
         "an embedder or reranker writes no text, so it neither takes a drafter nor is one");
  if (request.draft != nullptr && request.draft->info.is_drafter) check_drafter_fits(request.draft->info, info);
  const int longest = std::max(info.spec.context, info.spec.long_rope.context);
  if (options.context < 0 || options.context > longest) {
    fail(ErrorKind::kInvalidArgument, "the window must be from 1 to the model's {} tokens, not {}", longest,
         options.context);
  }
}

}  // namespace

MemoryPlan plan_memory(const StoredModel& target, const StoredModel* draft, const PlanOptions& options,
                       const Devices& devices) {
  const PlanRequest request{target, draft, options};
  check_request(request);
  const Planner planner(request, devices.host);
  std::string remark = devices.problem;
  try {
    if (devices.gpu) return planner.with_gpu(*devices.gpu, devices.gpu_was_asked_for);
  } catch (const Error& error) {
    if (devices.gpu_was_asked_for) throw;
    remark = error.what();
  }
  MemoryPlan plan = planner.whole_on(devices.host);
  plan.remark = std::move(remark);
  return plan;
}

uint64_t least_host_memory(const StoredModel& model, const DeviceInfo& host) {
  const PlanOptions options{.mtp = false};
  const PlanRequest request{model, nullptr, options};
  return Planner(request, host).least_on_host();
}

}  // namespace coppice
