#pragma once

#include <functional>

#include "model/blocks/layer.h"

namespace coppice {

struct PassOptions {
  std::span<const int> taps{};                       // Layers whose outputs a drafter wants.
  const std::function<bool()>* cancelled = nullptr;  // Asked between layers.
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
};

class Model {
 public:
  Model(Backend& backend, const PackedFile& file, ModelSpec spec, const ModelOptions& options = {});
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model() = default;

  const ModelSpec& spec() const { return spec_; }
  uint64_t weight_bytes() const { return weights_.size(); }
  WeightTraffic traffic() const;
  uint64_t state_bytes(int tokens) const;  // Of a sequence that long.

  Sequence new_sequence() const;

  // The only forward pass. Each layer runs over all rows before the next, so it holds a few times `width` floats a row.
  // If it throws, kCancelled included, every sequence is as it was.
  PassResult forward(std::span<const PassItem> items, const PassOptions& options = {});
  PassResult forward(const PassItem& item, const PassOptions& options = {}) { return forward({&item, 1}, options); }

  // Appends a prompt of any length in bounded memory. Returns the logits that follow it, if asked for.
  std::span<const float> prefill(Sequence& sequence, std::span<const TokenId> prompt, bool need_logits,
                                 const PassOptions& options = {});

 private:
  std::span<const float> run_head(std::span<const PassItem> items);

  Backend& backend_;
  ModelSpec spec_;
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
};

}  // namespace coppice
