#pragma once

#include <functional>
#include <optional>

#include "model/blocks/feed_forward.h"
#include "model/blocks/kv_cache.h"
#include "model/sequence.h"
#include "model/token_tree.h"

namespace coppice {

// One sequence's part in a pass: a draft tree, which changes nothing until Sequence::commit, or else a prompt, which
// is a tree without branches that the pass commits.
struct PassItem {
  Sequence* sequence = nullptr;
  const TokenTree* tree = nullptr;
  int first_node = 0;  // Earlier nodes went through earlier passes, as when a drafter grows its tree.
  std::span<const TokenId> prompt{};
  int logit_rows = 0;  // How many of its last rows need logits.
};

struct PassOptions {
  std::span<const int> taps{};                       // Layers whose outputs a drafter wants.
  const std::function<bool()>* cancelled = nullptr;  // Asked between layers.
};

// Valid until the model's next pass. Rows are in the order of the items.
struct PassResult {
  std::span<const float> logits;  // [rows that asked][vocab]
  DevicePtr<const float> taps;    // [tap][row][width]
};

class Model {
 public:
  Model(Backend& backend, const PackedFile& file, ModelSpec spec);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model() = default;

  const ModelSpec& spec() const { return spec_; }
  uint64_t weight_bytes() const { return weights_.size(); }
  uint64_t state_bytes(int tokens) const;  // Of a sequence that long.

  Sequence new_sequence() const;

  // The only forward pass. Each layer runs over all rows before the next, so it holds `width` floats a row.
  // If it throws, kCancelled included, every sequence is as it was.
  PassResult forward(std::span<const PassItem> items, const PassOptions& options = {});
  PassResult forward(const PassItem& item, const PassOptions& options = {}) { return forward({&item, 1}, options); }

  // Appends a prompt of any length in bounded memory. Returns the logits that follow it, if asked for.
  std::span<const float> prefill(Sequence& sequence, std::span<const TokenId> prompt, bool need_logits,
                                 const PassOptions& options = {});

 private:
  struct Layer {
    std::unique_ptr<Mixer> mixer;
    FeedForward feed_forward;
  };
  struct Rope {
    GrowingArray<float> frequencies;
    GrowingArray<float> turns;
  };

  void lay_out_rows(std::span<const PassItem> items);
  void run_layer(const Layer& layer);
  std::span<const float> run_head(std::span<const PassItem> items);

  Backend& backend_;
  ModelSpec spec_;
  Buffer weights_;
  PagePool pages_;
  Matrix embedding_;
  std::vector<Layer> layers_;
  DevicePtr<const float> norm_;
  Matrix head_;
  std::vector<Rope> ropes_;

  // The pass in progress.
  std::vector<TokenId> tokens_;
  std::vector<RowPlace> places_;
  std::vector<Segment> segments_;  // By item, with rows counted over the whole pass.
  std::vector<Segment> chunk_segments_;
  std::vector<DevicePtr<const float>> chunk_turns_;
  GrowingArray<TokenId> device_tokens_;
  GrowingArray<RowPlace> device_places_;
  GrowingArray<float> residual_;
  GrowingArray<float> taps_;
  GrowingArray<float> logits_;
  BlockScratch scratch_;
};

}  // namespace coppice
