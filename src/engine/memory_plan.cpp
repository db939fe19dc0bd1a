#include "engine/memory_plan.h"

#include <algorithm>

#include "backend/cpu/attention_scratch.h"
#include "base/error.h"
#include "base/system.h"
#include "decode/drafters/feature_drafter.h"
#include "decode/pass_costs.h"
#include "engine/budget.h"
#include "engine/prefix_cache.h"
#include "experts/slot_memory.h"
#include "model/footprint.h"
#include "model/model_info.h"

namespace coppice {
namespace {

constexpr uint64_t kProgramBytes = uint64_t{40} << 20;
constexpr uint64_t kSlackBytes = uint64_t{12} << 20;  // The products' scratch, and KV slabs that are partly used.
// What the driver holds beside our count, as measured on an H100.
constexpr uint64_t kGpuContextBytes = uint64_t{832} << 20;
constexpr uint64_t kGpuSlackBytes = uint64_t{272} << 20;   // Its kernels' scratch for a prompt.
constexpr uint64_t kGpuMarginBytes = uint64_t{320} << 20;  // Of what is free: the driver grows as it is used.
constexpr uint64_t kGpuHostBytes = uint64_t{384} << 20;    // The driver's part of the host's memory, and staging.
constexpr uint64_t kDecoderBytes = 1 << 20;                // A further request's drafters,
constexpr uint64_t kDecoderBytesPerToken = 24;             // and its sampler's tables.
constexpr uint64_t kLookupBytes = 40;  // For each token of a running text: its id, and the lookup drafter's indexes.
constexpr uint64_t kTrieBytes = 56;    // For each token of the vocabulary, once a reply has had a grammar.
constexpr int kCacheShare = 4;         // Of memory that has other uses, cached texts take one part in this many.
constexpr int kShortestPlannedContext = 256;
constexpr int kContextWorthStreaming = 4096;  // Experts stay in memory if that leaves a window this long.

class Planner {
 public:
  Planner(Backend& backend, const PackedFile& target, const PackedFile* draft, const EngineOptions& options)
      : backend_(backend),
        info_(read_model_info(target)),
        spec_(info_.spec),
        target_(backend, spec_, options.kv_type),
        parallel_(options.parallel),
        threads_(options.threads > 0 ? options.threads : available_cpus()),
        short_rows_(options.parallel > 1 ? Chunk::kMaxRows : 0) {
    if (info_.is_drafter) {
      fail(ErrorKind::kInvalidArgument, "{} is a drafter, which cannot answer by itself: give it to --draft",
           info_.source);
    }
    // The tokenizer's tables are held twice while they are read.
    base_.program = kProgramBytes + 2 * target.entry(kTokenizerEntry).size + options.reserved +
                    (options.parallel - 1) * (kDecoderBytes + kDecoderBytesPerToken * spec_.vocab);
    base_.on_gpu = backend.accelerator() != nullptr;
    host_program_ = base_.program + kGpuHostBytes;
    if (base_.on_gpu) base_.program = kGpuContextBytes;
    prefill_rows_ = Model::prefill_rows(backend, {});
    base_.weights = loaded_bytes(target, {}, false);
    base_.experts = loaded_bytes(target) - base_.weights;
    for (const LayerSpec& layer : spec_.layers) {
      base_.expert_count += layer.routed.experts;
      fewest_slots_ = std::max(fewest_slots_, layer.routed.active);
      if (const auto* attention = std::get_if<AttentionSpec>(&layer.mixer))
        widest_head_ = std::max(widest_head_, attention->head_dim);
    }
    slot_bytes_ = largest_expert_bytes(target, spec_);
    if (draft == nullptr) {
      if (info_.drafter && options.mtp) add_trained_drafter(target, target, *info_.drafter, options);
    } else if (const ModelInfo info = read_model_info(*draft); info.is_drafter) {
      check_drafter_fits(info, info_);
      add_trained_drafter(target, *draft, info.drafter.value(), options);
    } else {
      small_ = info.spec;
      base_.drafter = loaded_bytes(*draft) + scratch_bytes({backend, *small_, KvType::kF16}, prefill_rows_, 0) +
                      head_bytes(*draft, *small_, options);
    }
  }

  int longest() const { return spec_.context; }
  int longest_if_asked() const { return std::max(spec_.context, spec_.long_rope.context); }
  bool can_stream() const { return base_.expert_count > 0; }

  // With as few slots as will do, if it streams.
  MemoryPlan least(int context, bool streams) const {
    MemoryPlan plan = base_;
    plan.context = context;
    plan.streams = streams;
    if (!plan.on_gpu) plan.program += token_table_bytes(context) + kTrieBytes * spec_.vocab;
    plan.state = target_.state_bytes(context + TokenTree::kMaxNodes);
    const uint64_t attention = cpu_attention_scratch_bytes(threads_, context + TokenTree::kMaxNodes, widest_head_);
    plan.scratch = (plan.on_gpu ? kGpuSlackBytes : kSlackBytes + attention) +
                   scratch_bytes(target_, short_rows_ + std::min(context, streams ? Chunk::kMaxRows : prefill_rows_),
                                 trained_ ? trained_->taps.size() : 0) +
                   PassCosts::kMaxRows * target_.logit_bytes();
    const uint64_t draft_state = trained_ ? drafter_state_bytes(backend_, *trained_, context + TokenTree::kMaxNodes)
                                 : small_ ? Footprint(backend_, *small_, KvType::kF16)
                                                .state_bytes(std::min(context, small_->context) + TokenTree::kMaxNodes)
                                          : 0;
    plan.drafter += draft_state;
    plan.text_room = plan.state + draft_state;
    plan.slots = streams ? round_up(fewest_slots_, slab_slots()) : plan.expert_count;
    plan.slots_at_start = plan.slots;
    if (streams) plan.experts = plan.slots * slot_bytes_;
    return plan;
  }

  uint64_t host_experts(uint64_t host_budget) const {
    return std::min(base_.experts, host_budget - std::min(host_budget, host_program_));
  }

  void fill_slots(MemoryPlan& plan) const {
    const auto slots_in = [&](uint64_t bytes) {
      const uint64_t slabs = bytes / (slab_slots() * slot_bytes_);
      return static_cast<int>(std::min<uint64_t>(slabs * slab_slots(), plan.expert_count));
    };
    const uint64_t room = plan.budget - plan.total() + plan.experts;
    plan.slots = slots_in(room);
    plan.slots_at_start = slots_in(room + plan.state - target_.state_bytes(TokenTree::kMaxNodes));
    plan.experts = plan.slots * slot_bytes_;
  }

  uint64_t slot_bytes() const { return slot_bytes_; }

 private:
  static uint64_t scratch_bytes(const Footprint& model, int rows, size_t taps) {
    return model.chunk_bytes() + rows * model.row_bytes(taps);
  }

  static uint64_t head_bytes(const PackedFile& file, const ModelSpec& spec, const EngineOptions& options) {
    const auto& layout = file.entry(spec.tied_head ? "embedding" : "head").matrix;
    return layout ? DraftHead::bytes(*layout, options.draft_vocab) : 0;
  }

  void add_trained_drafter(const PackedFile& target, const PackedFile& file, const DrafterSpec& spec,
                           const EngineOptions& options) {
    trained_ = spec;
    prefill_rows_ = Model::prefill_rows(backend_, {spec.taps});
    // A text holds the features that wait, as does their pass, and an MTP head or an assistant the results of a tree.
    const uint64_t text_rows = 2 * FeatureDrafter::kMostWaiting * spec.taps.size() + 2 * TokenTree::kMaxNodes;
    const uint64_t head =
        spec.assistant ? assistant_head_bytes(file, spec, options.draft_vocab) : head_bytes(target, spec_, options);
    base_.drafter = loaded_bytes(file, kDrafterPrefix) + head +
                    scratch_bytes({backend_, spec.stack, KvType::kF16}, backend_.chunk_rows(), 2) +
                    options.parallel * text_rows * spec_.width * sizeof(float);
  }

  // What the host keeps about the tokens of running and of cached texts, beside their KV.
  uint64_t token_table_bytes(int context) const {
    const uint64_t cached = PrefixCache::most_tokens(context);
    return kLookupBytes * parallel_ * context + cached * sizeof(TokenId) +
           cached / kPageSlots * spec_.layers.size() * sizeof(PagePool::Page);
  }

  int slab_slots() const { return SlotMemory::slab_slots(slot_bytes_, base_.expert_count); }

  const Backend& backend_;
  ModelInfo info_;
  const ModelSpec& spec_;
  Footprint target_;
  int parallel_;
  int threads_;
  int widest_head_ = 0;
  int short_rows_;                  // Of a prompt that is read beside a long one.
  std::optional<ModelSpec> small_;  // The draft model is one of these, if anything.
  std::optional<DrafterSpec> trained_;
  MemoryPlan base_;
  uint64_t host_program_ = 0;  // Beside a GPU.
  int prefill_rows_ = 0;
  uint64_t slot_bytes_ = 0;
  int fewest_slots_ = 0;
};

// A server's share for requests grows with its budget.
uint64_t with_request_share(uint64_t bytes) {
  uint64_t budget = bytes;
  while (budget < bytes + request_share(budget)) budget = bytes + request_share(budget);
  return budget;
}

[[noreturn]] void refuse_budget(bool on_gpu, uint64_t budget, uint64_t asked, uint64_t needed, int context) {
  const char* source = asked == 0 ? "that is free" : asked > budget ? "that this machine allows" : "allowed";
  fail(ErrorKind::kOutOfMemory,
       "the {} MiB of {}memory {} is too little: with a window of {} tokens, the smallest that works is --{}memory {}M",
       budget >> 20, on_gpu ? "GPU " : "", source, context, on_gpu ? "gpu-" : "", ceil_div(needed, uint64_t{1} << 20));
}

// The driver has taken its own share by the time that it is asked what is free.
uint64_t gpu_budget(uint64_t asked) {
  const GpuInfo gpu = find_gpu();
  return asked > 0 ? std::min(asked, gpu.total_bytes) : gpu.free_bytes + kGpuContextBytes - kGpuMarginBytes;
}

}  // namespace

MemoryPlan plan_memory(Backend& backend, const PackedFile& target, const PackedFile* draft,
                       const EngineOptions& options) {
  if (options.parallel < 1 || options.parallel > PassCosts::kMaxRows) {
    fail(ErrorKind::kInvalidArgument, "from 1 to {} requests can run at once, not {}", PassCosts::kMaxRows,
         options.parallel);
  }
  const Planner planner(backend, target, draft, options);
  const int wanted = options.context;
  if (wanted < 0 || wanted > planner.longest_if_asked()) {
    fail(ErrorKind::kInvalidArgument, "the window must be from 1 to the model's {} tokens, not {}",
         planner.longest_if_asked(), wanted);
  }
  const bool on_gpu = backend.accelerator() != nullptr;
  const uint64_t host_budget = memory_budget(options);
  const uint64_t budget = on_gpu ? gpu_budget(options.gpu_memory) : host_budget;
  const auto needed = [&](int context, bool streams) { return planner.least(context, streams).total(); };
  const auto or_wanted = [&](int context) { return wanted > 0 ? wanted : std::min(context, planner.longest()); };

  int context = or_wanted(kShortestPlannedContext);
  const bool streams = planner.can_stream() && needed(or_wanted(kContextWorthStreaming), false) > budget &&
                       needed(context, true) < needed(context, false);
  if (uint64_t least = needed(context, streams); least > budget) {
    if (!on_gpu && options.reserved > 0) least = with_request_share(least - options.reserved);
    refuse_budget(on_gpu, budget, on_gpu ? options.gpu_memory : options.memory, least, context);
  }
  for (int stride = kMaxContext; wanted == 0 && stride > 0; stride /= 2) {
    if (context + stride <= planner.longest() && needed(context + stride, streams) <= budget) context += stride;
  }
  MemoryPlan plan = planner.least(context, streams);
  plan.budget = budget;
  plan.text_room += budget - plan.total();
  if (streams) planner.fill_slots(plan);
  // Pinned memory cannot be given back, so some of what is merely free is left to others.
  if (streams && on_gpu)
    plan.host_experts = planner.host_experts(options.memory > 0 ? host_budget : host_budget / 4 * 3);
  // It is the slots at the start that count: beside the longest window that fits, next to none are left.
  plan.cache_room = streams ? plan.slots_at_start * planner.slot_bytes() / kCacheShare
                    : (on_gpu ? options.gpu_memory : options.memory) == 0 ? budget / kCacheShare
                                                                          : plan.text_room;
  return plan;
}

}  // namespace coppice
