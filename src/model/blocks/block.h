#pragma once

#include <array>
#include <memory>
#include <span>

#include "backend/growing_array.h"
#include "base/function_ref.h"
#include "model/blocks/advances.h"
#include "model/blocks/clip.h"
#include "model/blocks/norm.h"
#include "model/blocks/page_pool.h"
#include "model/model_spec.h"
#include "model/weights.h"

namespace coppice {

// Where a text's state lies, so that it can be copied out and in.
struct StatePages {
  struct Page {
    Backend* backend;
    DevicePtr<std::byte> memory;
    size_t bytes;
  };
  std::vector<std::vector<Page>> lasting;  // For each kPageSlots tokens: KV that any longer text keeps too.
  std::vector<Page> passing;               // Carried states, and the KV in sliding windows.
};

// What one mixer remembers of one sequence. The sequence knows its length; a pass changes nothing up to there.
class MixerState {
 public:
  virtual ~MixerState() = default;

  // A commit keeps the nodes on a path of the tree that was passed at `length`. A state that each token replaces is
  // moved on by the first of these, and any other by the second.
  virtual void advance(Advances& /*advances*/) {}
  virtual void commit(int /*length*/, std::span<const int> /*path*/) {}
  // Keeps the prompt that was passed, which ends at `length`. Never throws.
  virtual void keep_prompt(int length) = 0;
  // Any state can go back to 0.
  virtual bool can_truncate(int length) const = 0;
  virtual void truncate(int length) = 0;
  virtual void trim(int /*length*/) {}
  virtual std::unique_ptr<MixerState> snapshot() const = 0;
  // Adds all that it needs at `length`, which is whole pages. An empty state first takes that memory, to be filled.
  virtual void list_pages(int length, StatePages& pages) = 0;
};

// A run of a chunk's rows that belongs to one sequence.
struct Segment {
  int first_row;
  int rows;
  int length;      // The sequence's.
  int first_node;  // Counted from there, in a prompt too.
  bool is_prompt;
  MixerState* state;

  int end_slot() const { return length + first_node + rows; }
};

// A pass's keys and values as one layer projected them, for the later layers that share them. A backend stores and
// attends in one operation, so those layers store them again, in the same slots and with the same bits.
struct SharedKv {
  GrowingArray<float> keys;  // [rows][kv heads][head_dim]
  GrowingArray<float> values;
  DevicePtr<const float> key_norm;
};

// The rows that go through a mixer together.
struct Chunk {
  int rows;
  DevicePtr<float> residual;  // [rows][width]; each block adds to it.
  DevicePtr<const RowPlace> places;
  std::span<const DevicePtr<const float>> cos_sin;  // For each RoPE of the model.
  std::span<const Segment> segments;
  std::span<const RowPlace> host_places;  // As `places`, where the host can read them.
  int first_row;                          // In the pass.
  SharedKv* shared_kv;                    // Null unless several layers use the segments' states.
  bool is_stored = false;                 // Its keys and values are in their pages already.
};

// What blocks hold while they run. Each is [rows][its own width], and lasts no longer than its block.
struct Activations {
  // The widest: queries, a mixer's or a dense branch's hidden rows, or a block's result.
  GrowingArray<float> projected;
  GrowingArray<float> mixed;  // What a mixer's output matrix takes.
  GrowingArray<float> keys;
  GrowingArray<float> values;
  GrowingArray<float> normed;   // By LayerNorm.
  GrowingArray<float> clamped;  // A clipped matrix's input.

  GrowingArray<float> gates;
  GrowingArray<float> step_sizes;  // DeltaNet's alphas, and then its betas.
  // A prompt's. A tree's are kept in the sequence until its commit.
  GrowingArray<float> convolution_inputs;
  GrowingArray<float> convolved;

  GrowingArray<float> dense_result;
  GrowingArray<float> dense_shares;
  GrowingArray<float> router_logits;
  GrowingArray<Route> routes;
  GrowingArray<Route> guessed_routes;
  GrowingArray<float> expert_inputs;   // Normalised, for experts that may run on the host.
  GrowingArray<float> expert_results;  // [active][rows][width], before they are summed.
  GrowingArray<float> routed_result;

  // The same three in the host backend's memory.
  GrowingArray<Route> host_routes;
  GrowingArray<float> host_expert_inputs;
  GrowingArray<float> host_expert_results;
};

class ExpertCache;

// What a layer's blocks are made from. They keep the backend, the pages and the spec.
struct BlockParts {
  Backend& backend;
  PagePool& pages;
  const ModelSpec& model;
  int layer;
  WeightLoader& weights;
  KvType kv_type = KvType::kF16;
  ExpertCache* expert_cache = nullptr;  // If set, `weights` leaves the experts in the file.
  std::string_view prefix{};            // Of the tensors' names.

  const LayerSpec& spec() const { return model.layers[layer]; }
  std::string name(std::string_view kind) const {
    return std::string(prefix) + "layers." + std::to_string(layer) + "." + std::string(kind);
  }
  Matrix matrix(std::string_view kind, int rows, int cols, bool bias = false) const {
    return weights.matrix(name(kind), rows, cols, bias);
  }
  // Null unless `present`.
  DevicePtr<const float> vector(std::string_view kind, int size, bool present = true) const {
    return present ? weights.vector(name(kind), size) : DevicePtr<const float>{};
  }
  Norm norm(std::string_view kind) const { return {backend, weights, name(kind), model}; }
  // Of those matrices, or none if the layer is not clipped.
  std::vector<Clip> clips(std::initializer_list<std::string_view> kinds) const {
    std::vector<Clip> all;
    for (const std::string_view kind : kinds) {
      if (spec().clipped) all.emplace_back(weights, name(kind));
    }
    return all;
  }
};

// The part of a layer that mixes across positions.
class Mixer {
 public:
  virtual ~Mixer() = default;

  virtual std::unique_ptr<MixerState> new_state() const = 0;
  virtual void forward(const Chunk& chunk, Activations& scratch) const = 0;

 protected:
  explicit Mixer(const BlockParts& parts)
      : backend_(parts.backend),
        pages_(parts.pages),
        model_(parts.model),
        norm_(parts.norm("mixer.norm")),
        post_norm_(parts.vector("mixer.post_norm", model_.width, parts.spec().post_norms)) {}

  Input input(const Chunk& chunk, Activations& scratch) const {
    return norm_.input(chunk.residual, chunk.rows, scratch.normed, chunk.is_stored);
  }

  // Adds out(mixed) to the residual. `spare` may not hold `mixed`.
  void add_result(const Chunk& chunk, const Matrix& out, DevicePtr<const float> mixed,
                  GrowingArray<float>& spare) const {
    const Projection projection = output_projection(chunk, out, spare);
    backend_.project({mixed, chunk.rows}, {&projection, 1});
    finish_output(chunk, projection);
  }

  // The same in steps, between which the caller runs the projection.
  Projection output_projection(const Chunk& chunk, const Matrix& out, GrowingArray<float>& spare) const {
    if (!post_norm_) return {&out, chunk.residual, true, model_.block_scale};
    return {&out, spare.reserve(backend_, static_cast<size_t>(chunk.rows) * model_.width)};
  }

  void finish_output(const Chunk& chunk, const Projection& projection) const {
    if (!post_norm_) return;
    backend_.sum_rows({.input = {projection.out, chunk.rows, post_norm_, model_.norm_epsilon},
                       .width = model_.width,
                       .out = chunk.residual,
                       .scale = model_.block_scale});
  }

  Backend& backend_;
  PagePool& pages_;
  const ModelSpec& model_;

 private:
  Norm norm_;
  DevicePtr<const float> post_norm_;
};

}  // namespace coppice
