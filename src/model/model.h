#pragma once

#include <deque>
#include <functional>

#include "experts/expert_cache.h"
#include "model/blocks/layer_embedding.h"
#include "model/stage.h"

namespace coppice {

// What a trained drafter wants of every row of a pass.
struct Features {
  std::span<const int> tapped{};  // The outputs of these layers.
  bool hidden = false;            // The last layer's, after the final norm.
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
  DevicePtr<const float> tapped;  // [row][tap][width]
  DevicePtr<const float> hidden;  // [row][width]
  uint64_t expert_bytes = 0;      // Of the experts that any row used; 0 if the backend cannot tell.
};

struct ModelOptions {
  KvType kv_type = KvType::kF16;
  std::optional<StreamingOptions> streaming{};  // If set, experts stay in the file until they are needed.
  PagePool* pages = nullptr;                    // Another model's, to share.
  // If set, that many of the first layers are a stage on this other backend. No later layer may read their KV.
  Backend* first_backend = nullptr;
  int first_layers = 0;
};

class Model;

// What a pass holds from one layer to the next. It can be used again.
struct Pass {
  explicit Pass(const Model& model);

  // For each stage.
  struct Rows {
    PassRows rows;
    GrowingArray<float> residual{};
    GrowingArray<float> tapped{};
    GrowingArray<float> layer_inputs{};  // From LayerEmbedding.
  };

  std::deque<Rows> stages;
  PassOptions options;
  int layer = 0;  // The next.
  uint64_t expert_bytes = 0;
};

// A list of stages, each of which hands its residual to the next. The last has the head, and any drafter runs beside
// it.
class Model {
 public:
  static constexpr size_t kMostStages = 2;

  // The rows of a prompt in a pass, unless experts stream. It bounds the residual and the tapped outputs.
  static int prefill_rows(const DeviceInfo& device, const Features& features);

  Model(Backend& backend, const PackedFile& file, ModelSpec spec, const ModelOptions& options = {});
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model() = default;

  const ModelSpec& spec() const { return spec_; }
  size_t stage_count() const { return parts_.size(); }
  const Stage& stage(size_t index) const { return parts_[index].stage; }
  // These two are the last stage's.
  Backend& backend() const { return parts_.back().stage.backend(); }
  PagePool& pages() const { return parts_.back().stage.pages(); }
  uint64_t weight_bytes() const;  // Without streamed experts.
  WeightTraffic traffic() const;
  const Matrix& head() const { return head_; }
  // Begins a drafter's pass with the tokens' embeddings, in the last stage's memory.
  void embed(std::span<const TokenId> tokens, DevicePtr<float> out) { embed(tokens, backend(), out); }
  ExpertCache* expert_cache() const { return experts_.get(); }  // Null unless experts stream.
  ExpertStats expert_stats() const { return experts_ ? experts_->stats() : ExpertStats{}; }

  // From now on, for trees.
  void override_routes(const RouteOverride& override);

  Sequence new_sequence() const;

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
  // A stage, and the memory that it uses.
  struct Part {
    Part(const Model& model, Backend& backend, LayerRange layers, const PackedFile& file, WeightLoader& loader,
         const ModelOptions& options);

    Weights weights;
    PagePool own_pages;
    std::optional<LayerEmbedding> layer_embedding;
    Stage stage;
  };

  void add_stage(Backend& backend, LayerRange layers, const PackedFile& file, const ModelOptions& options);
  void embed(std::span<const TokenId> tokens, Backend& to, DevicePtr<float> out);
  void add_positions_and_types(const PassRows& rows, DevicePtr<float> embedded);
  void hand_over(Pass& pass, size_t from);
  DevicePtr<const float> run_head(const Pass::Rows& last, size_t rows);

  ModelSpec spec_;
  std::unique_ptr<ExpertCache> experts_;
  std::deque<Part> parts_;
  Backend* embedding_backend_ = nullptr;
  Matrix embedding_;
  Matrix positions_;  // These two are added to the embeddings, if the model has token types.
  Matrix types_;
  Norm norm_;
  Matrix head_;

  std::optional<Pass> pass_;
  GrowingArray<TokenId> tokens_;
  GrowingArray<TokenId> positions_and_types_;
  GrowingArray<float> embedded_;  // On their way to another backend, or to be added to others.
  GrowingArray<float> logits_;
};

}  // namespace coppice
