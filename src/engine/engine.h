#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "engine/embedder_input.h"
#include "engine/engine_load.h"
#include "engine/engine_options.h"
#include "engine/request.h"
#include "model/model_info.h"

namespace coppice {

class Tokenizer;

// Throws kInvalidArgument for an embedder or a reranker, unless that scores by the word that it would write.
void check_writes_text(const ModelInfo& model);

// What an Engine with these options would be given.
MemoryPlan plan_memory(const std::filesystem::path& model, const EngineOptions& options);

// One loaded model with its drafters. Any number of threads may use it at once.
class Engine {
 public:
  Engine(const std::filesystem::path& model, const EngineOptions& options);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  const ModelInfo& info() const;
  const Tokenizer& tokenizer() const;
  int vocab() const;  // The ids that both the model and the tokenizer have.
  int context() const;
  const MemoryPlan& memory_plan() const;
  bool has_room_for_page_cache() const;
  std::string device() const;     // Such as "cpu (avx2, 2 threads)".
  uint64_t weight_bytes() const;  // Of the target, without streamed experts.
  uint64_t token_bytes() const;   // Of the weights that one token reads.
  uint64_t memory_bytes() const;  // All weights, KV and scratch now held.
  EngineLoad load() const;
  bool is_lost() const;  // Its device has failed for good, so it must be loaded again.

  // Waits for the reply, which is the same whatever else the engine is doing or has cached. Throws kBusy if the queue
  // is full.
  Reply generate(const Request& request);

  // Of an embedder, each text's vector, and of a reranker its one logit. Calls take turns, a pass at a time. Throws
  // kCancelled once `cancelled`, which may be empty, says so.
  std::vector<std::vector<float>> embed(std::span<const EmbedderInput> inputs, const std::function<bool()>& cancelled);

  // Forgets the cached texts and all that the drafters learnt from them. So do the next two, and they keep requests
  // waiting.
  void reset();

  // Calls visit(i, logits) with the prediction that follows tokens[i], for each i in order.
  void score(std::span<const TokenId> tokens, const std::function<void(int, std::span<const float>)>& visit);

  // Lends out the target, with a fresh set of its drafters.
  void lend(FunctionRef<void(Model& target, DraftSources drafters)> borrower);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace coppice
