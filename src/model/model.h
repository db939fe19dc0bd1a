#pragma once

#include <functional>

#include "experts/expert_cache.h"
#include "model/blocks/layer.h"
#include "model/blocks/layer_embedding.h"
#include "model/footprint.h"

namespace coppice {

// What a trained drafter wants of every row of a pass.
struct Features {
  std::span<const int> taps{};  // The outputs of these layers.
  bool hidden = false;          // The last layer's, after the final norm.
};

struct PassOptions {
  Features features{};
  const std::function<bool()>* cancelled = nullptr;  // Asked between the steps of each layer.
  bool views_logits = true;  // Otherwise they are left in the backend, and the pass need not be waited for.
};

// Valid until the model's next pass. Rows are in the order of the items.
struct PassResult {
  std::span<const float> logits;  // [rows that asked][vocab]
  DevicePtr<const float> device_logits;
  DevicePtr<const float> taps;    // [row][tap][width]
  DevicePtr<const float> hidden;  // [row][width]
  uint64_t expert_bytes = 0;      // Of the experts that any row used; 0 if the backend cannot tell.
};

struct ModelOptions {
  KvType kv_type = KvType::kF16;
  std::optional<StreamingOptions> streaming{};  // If set, experts stay in the file until they are needed.
  RouteOverride route_override{};
  PagePool* pages = nullptr;  // Another model's, to share.
};

class Model;

// What a pass holds from one layer to the next. It can be used again.
struct Pass {
  explicit Pass(const Model& model);

  PassRows rows;
  PassOptions options;
  GrowingArray<TokenId> tokens;
  GrowingArray<float> residual;
  GrowingArray<float> taps;
  GrowingArray<float> layer_inputs;  // From LayerEmbedding.
  int layer = 0;                     // The next.
  uint64_t expert_bytes = 0;
};

class Model {
 public:
  // The rows of a prompt in a pass, unless experts stream. It bounds the residual and the taps.
  static int prefill_rows(const Backend& backend, const Features& features);

  Model(Backend& backend, const PackedFile& file, ModelSpec spec, const ModelOptions& options = {});
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model() = default;

  const ModelSpec& spec() const { return spec_; }
  Backend& backend() const { return backend_; }
  const Footprint& footprint() const { return footprint_; }
  PagePool& pages() const { return pages_; }
  uint64_t weight_bytes() const { return weights_.size(); }  // Without streamed experts.
  WeightTraffic traffic() const;
  const Matrix& head() const { return head_; }
  void embed(DevicePtr<const TokenId> tokens, int rows, DevicePtr<float> out) const {
    backend_.embed(embedding_, tokens, rows, spec_.embedding_scale, out);
  }
  ExpertCache* expert_cache() const { return experts_.get(); }  // Null unless experts stream.
  ExpertStats expert_stats() const { return experts_ ? experts_->stats() : ExpertStats{}; }

  Sequence new_sequence() const { return new_sequence_for(layers_); }

  // The only forward pass. Each layer runs over all rows before the next, so it holds a few times `width` floats a row.
  // If it throws, kCancelled included, every sequence is as it was.
  PassResult forward(std::span<const PassItem> items, const PassOptions& options = {});
  PassResult forward(const PassItem& item, const PassOptions& options = {}) { return forward({&item, 1}, options); }

  // The same in steps, between which passes of other sequences may run. The items must last until it is finished.
  void begin(Pass& pass, std::span<const PassItem> items, const PassOptions& options);
  bool run_layer(Pass& pass);  // False after the last.
  PassResult finish(Pass& pass);

  // The rows that one pass can take of a prompt this long.
  int64_t most_prompt_rows(int tokens, const Features& features) const;
  // If experts stream, gives their slots the memory that a long pass has left behind.
  void release_scratch();

 private:
  DevicePtr<const float> run_head(const Pass& pass, size_t rows);

  Backend& backend_;
  ModelSpec spec_;
  Footprint footprint_;
  std::unique_ptr<ExpertCache> experts_;
  Buffer weights_;
  PagePool own_pages_;
  PagePool& pages_;
  Matrix embedding_;
  std::optional<LayerEmbedding> layer_embedding_;
  std::vector<Layer> layers_;
  DevicePtr<const float> norm_;
  Matrix head_;

  Pass pass_;
  GrowingArray<float> logits_;
  BlockScratch scratch_;
};

}  // namespace coppice
