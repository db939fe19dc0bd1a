#pragma once

#include <functional>

#include "experts/expert_cache.h"
#include "model/blocks/layer.h"
#include "model/footprint.h"

namespace coppice {

struct PassOptions {
  std::span<const int> taps{};                               // Layers whose outputs a drafter wants.
  const std::function<bool()>* cancelled = nullptr;          // Asked between the steps of each layer.
  const std::function<void(double)>* on_progress = nullptr;  // Told the share that is done after each layer.
};

// Valid until the model's next pass. Rows are in the order of the items.
struct PassResult {
  std::span<const float> logits;  // [rows that asked][vocab]
  DevicePtr<const float> taps;    // [tap][row][width]
  uint64_t expert_bytes = 0;      // Of the experts that any row used.
};

// The bytes of weights that a pass reads.
struct WeightTraffic {
  uint64_t shared = 0;       // Whatever its rows.
  uint64_t row_experts = 0;  // The experts of one row.
  uint64_t all_experts = 0;
};

struct ModelOptions {
  KvType kv_type = KvType::kF16;
  std::optional<StreamingOptions> streaming{};  // If set, experts stay in the file until they are needed.
  RouteOverride route_override{};
};

class Model {
 public:
  static constexpr int kPrefillRows = 960;  // In a pass, unless experts stream. Bounds the residual.

  Model(Backend& backend, const PackedFile& file, ModelSpec spec, const ModelOptions& options = {});
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model() = default;

  const ModelSpec& spec() const { return spec_; }
  uint64_t weight_bytes() const { return weights_.size(); }  // Without streamed experts.
  WeightTraffic traffic() const;
  ExpertCache* expert_cache() const { return experts_.get(); }  // Null unless experts stream.
  ExpertStats expert_stats() const { return experts_ ? experts_->stats() : ExpertStats{}; }

  Sequence new_sequence() const;

  // The only forward pass. Each layer runs over all rows before the next, so it holds a few times `width` floats a row.
  // If it throws, kCancelled included, every sequence is as it was.
  PassResult forward(std::span<const PassItem> items, const PassOptions& options = {});
  PassResult forward(const PassItem& item, const PassOptions& options = {}) { return forward({&item, 1}, options); }

  // Appends a prompt of any length in bounded memory. Returns the logits that follow it, if asked for. When experts
  // stream, a pass takes as much of it as their slots can lend memory for, and so reads each expert once for all that.
  std::span<const float> prefill(Sequence& sequence, std::span<const TokenId> prompt, bool need_logits,
                                 const PassOptions& options = {});

 private:
  int64_t most_prefill_rows(int end_length) const;
  void release_prompt_memory();
  std::span<const float> run_head(std::span<const PassItem> items);

  Backend& backend_;
  ModelSpec spec_;
  Footprint footprint_;
  std::unique_ptr<ExpertCache> experts_;
  Buffer weights_;
  PagePool pages_;
  Matrix embedding_;
  std::vector<Layer> layers_;
  DevicePtr<const float> norm_;
  Matrix head_;

  // The pass in progress.
  PassRows rows_;
  GrowingArray<TokenId> tokens_;
  GrowingArray<float> residual_;
  GrowingArray<float> taps_;
  GrowingArray<float> logits_;
  BlockScratch scratch_;
  bool holds_prompt_memory_ = false;
};

}  // namespace coppice
