#include "plan/pool_planner.h"

#include <algorithm>

#include "decode/drafters/feature_drafter.h"
#include "decode/drafters/foreign_model.h"
#include "decode/pass_costs.h"
#include "experts/slot_memory.h"
#include "plan/budget.h"
#include "plan/workload.h"

namespace coppice {
namespace {

constexpr uint64_t kProgramBytes = uint64_t{40} << 20;
constexpr uint64_t kPartSlabBytes = uint64_t{8} << 20;  // Slabs of KV and state that are partly used.
constexpr uint64_t kDecoderBytes = 1 << 20;             // A further request's drafters,
constexpr uint64_t kDecoderBytesPerToken = 24;          // and its sampler's tables.
constexpr uint64_t kLookupBytes = 40;  // For each token of a running text: its id, and the lookup drafter's indexes.
constexpr uint64_t kTrieBytes = 56;    // For each token of the vocabulary, once a reply has had a grammar.
constexpr uint64_t kTranslationBytes = 56;  // And with a drafter of another vocabulary.
constexpr int kCacheShare = 4;              // Of memory that has other uses, cached texts take one part in this many.

uint64_t activation_bytes(const Footprint& model, int rows, size_t tapped) {
  return model.chunk_bytes() + rows * model.row_bytes(tapped);
}

uint64_t draft_head_bytes(const StoredModel& owner, const PlanOptions& options) {
  return DraftHead::bytes(owner.layout_of(owner.info.spec.tied_head ? "embedding" : "head"), options.draft_vocab);
}

}  // namespace

const DrafterSpec* PlanRequest::trained_drafter() const {
  const bool is_used = draft != nullptr ? draft->info.is_drafter : options.mtp;
  const std::optional<DrafterSpec>& spec = (draft != nullptr ? *draft : target).info.drafter;
  return is_used && spec ? &*spec : nullptr;
}

PoolPlanner::PoolPlanner(const PlanRequest& request, const DeviceInfo& device, LayerRange layers, int prefill_rows)
    : request_(request),
      spec_(request.target.info.spec),
      device_(device),
      footprint_(device, spec_, request.options.kv_type, layers),
      prefill_rows_(prefill_rows),
      is_last_(layers.end == spec_.all_layers().end),
      slot_bytes_(request.target.largest_expert_bytes()) {
  base_.device = device;
  base_.layers = layers;
  base_.weights = request.target.loaded_bytes(TensorChoice::of_stage(spec_, layers, false));
  base_.experts = request.target.loaded_bytes(TensorChoice::of_stage(spec_, layers)) - base_.weights;
  for (int layer = layers.first; layer < layers.end; ++layer) {
    base_.expert_count += spec_.layers[layer].routed.experts;
    fewest_slots_ = std::max(fewest_slots_, spec_.layers[layer].routed.active);
  }
  add_work(workload_, spec_);
  if (is_last_) add_drafter();
  workload_.vocab = is_last_ ? spec_.vocab : 0;
  check_limits(device, workload_.extents);
}

void PoolPlanner::add_drafter() {
  const PlanOptions& options = request_.options;
  const StoredModel& file = request_.draft != nullptr ? *request_.draft : request_.target;
  if (const DrafterSpec* spec = request_.trained_drafter()) {
    add_work(workload_, *spec);
    // A text holds the features that wait, as does their pass, and an MTP head or an assistant the results of a tree.
    const uint64_t text_rows = 2 * FeatureDrafter::kMostWaiting * spec->tapped.size() + 2 * TokenTree::kMaxNodes;
    const uint64_t head = spec->assistant
                              ? assistant_head_bytes(file.layout_of("drafter.head"), *spec, options.draft_vocab)
                              : draft_head_bytes(request_.target, options);
    base_.drafter = file.loaded_bytes({std::string(kDrafterPrefix)}) + head +
                    activation_bytes({device_, spec->stack, KvType::kF16}, device_.chunk_rows, 2) +
                    options.parallel * text_rows * spec_.width * sizeof(float);
  } else if (request_.draft != nullptr) {
    add_work(workload_, file.info.spec);
    base_.drafter = file.loaded_bytes({}) + draft_head_bytes(file, options) +
                    activation_bytes({device_, file.info.spec, KvType::kF16}, prefill_rows_, 0);
  }
}

uint64_t PoolPlanner::host_program_bytes(int context) const {
  const PlanOptions& options = request_.options;
  const uint64_t cached = most_cached_tokens(context);
  const uint64_t token_tables = kLookupBytes * options.parallel * context + cached * sizeof(TokenId) +
                                cached / kPageSlots * spec_.layers.size() * sizeof(PagePool::Page);
  const uint64_t translation =
      request_.has_foreign_drafter() ? 2 * request_.draft->tokenizer_bytes + kTranslationBytes * spec_.vocab : 0;
  // The tokenizer's tables are held twice while they are read.
  return kProgramBytes + translation + 2 * request_.target.tokenizer_bytes + options.reserved + token_tables +
         kTrieBytes * spec_.vocab + (options.parallel - 1) * (kDecoderBytes + kDecoderBytesPerToken * spec_.vocab) +
         device_.host_driver_bytes;
}

uint64_t PoolPlanner::state_bytes(int context) const { return footprint_.state_bytes(context + TokenTree::kMaxNodes); }

uint64_t PoolPlanner::draft_state_bytes(int context) const {
  if (!is_last_) return 0;
  if (const DrafterSpec* spec = request_.trained_drafter()) {
    return drafter_state_bytes(device_, *spec, context + TokenTree::kMaxNodes);
  }
  if (request_.draft == nullptr) return 0;
  const ModelSpec& small = request_.draft->info.spec;
  const int tokens = request_.has_foreign_drafter() ? most_foreign_tokens(context) : context;
  return Footprint(device_, small, KvType::kF16).state_bytes(std::min(tokens, small.context) + TokenTree::kMaxNodes);
}

MemoryPlan PoolPlanner::least(int context, bool streams) const {
  MemoryPlan plan = base_;
  plan.context = context;
  if (spec_.is_encoder) context = std::max(context, prefill_rows_);  // A pass takes many texts.
  plan.streams = streams;
  plan.program = device_.driver_bytes + (device_.unified ? host_program_bytes(context) : 0);
  plan.state = state_bytes(context);
  plan.drafter += draft_state_bytes(context);
  plan.text_room = plan.state + draft_state_bytes(context);

  // A short prompt may be read beside a long one. A longer streamed one borrows its rows from the slots.
  const int rows = (request_.options.parallel > 1 ? kFewestChunkRows : 0) +
                   std::min(context, streams ? kFewestChunkRows : prefill_rows_);
  const DrafterSpec* drafter = request_.trained_drafter();
  Workload workload = workload_;
  workload.context = context + TokenTree::kMaxNodes;
  workload.routed_rows = streams ? context : rows;
  plan.scratch = kPartSlabBytes + device_.scratch_bytes(device_, workload) +
                 activation_bytes(footprint_, rows, drafter != nullptr ? drafter->tapped.size() : 0) +
                 (is_last_ ? PassCosts::kMaxRows * footprint_.logit_bytes() : 0);
  // Embeddings may be looked up here for the other stage.
  if (base_.layers.size() < spec_.all_layers().size()) plan.scratch += sizeof(float) * rows * spec_.width * 9 / 8;

  plan.slots = plan.slots_at_start = streams ? round_up(fewest_slots_, slab_slots()) : plan.expert_count;
  if (streams) plan.experts = plan.slots * slot_bytes_;
  return plan;
}

void PoolPlanner::share_out(MemoryPlan& plan, uint64_t budget, bool is_limit) const {
  const uint64_t spare = budget - plan.total();
  plan.budget = budget;
  plan.text_room += spare;
  plan.cache_room = is_limit ? plan.text_room : budget / kCacheShare;
  if (!plan.streams) return;
  const auto slots_in = [&](uint64_t bytes) {
    const uint64_t slabs = bytes / (slab_slots() * slot_bytes_);
    return static_cast<int>(std::min<uint64_t>(slabs * slab_slots(), plan.expert_count));
  };
  plan.slots = slots_in(spare + plan.experts);
  plan.slots_at_start = slots_in(spare + plan.experts + plan.state - state_bytes(0));
  plan.experts = plan.slots * slot_bytes_;
  // It is the slots at the start that count: beside the longest window that fits, next to none are left.
  plan.cache_room = plan.slots_at_start * slot_bytes_ / kCacheShare;
}

int PoolPlanner::slab_slots() const { return SlotMemory::slab_slots(slot_bytes_, base_.expert_count); }

}  // namespace coppice
