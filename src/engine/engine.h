#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/memory_plan.h"
#include "experts/expert_stats.h"
#include "model/model_info.h"
#include "text/thoughts.h"

namespace coppice {

class Tokenizer;

// How a reply's thought is told from its answer. With no markers, all is answer.
struct Thinking {
  ThoughtMarkers markers;
  ThoughtState start = ThoughtState::kUndecided;
  bool expected = false;   // Chooses between the model's two sets of sampling defaults.
  bool forbidden = false;  // The reply ends as soon as it opens a thought.
};

struct Request {
  std::vector<TokenId> prompt;
  SamplingOptions sampling;
  std::optional<uint64_t> seed;   // Unset: a fresh one.
  std::optional<int> max_tokens;  // Unset: until the model stops or the window is full.
  std::vector<std::string> stop;
  bool ignore_stop_ids = false;
  Thinking thinking;
  std::function<void(std::string_view)> on_text;     // Gets the answer in pieces, each of them valid UTF-8,
  std::function<void(std::string_view)> on_thought;  // and this the thought before it.
  std::function<void(double)> on_prompt_progress;    // Told the share of the prompt that has been read.
  std::function<bool()> cancelled;                   // Asked between passes, and during a prompt's.
};

enum class FinishReason { kStop, kLength, kCancelled };

struct Reply {
  std::string text;  // The answer.
  std::string thought;
  bool ended_in_thought = false;
  std::vector<TokenId> tokens;  // Ends with the stop id, if one ended it.
  FinishReason finish_reason = FinishReason::kStop;
  uint64_t seed = 0;
  int cached_tokens = 0;       // Prompt tokens that the previous request had already computed.
  double prefill_seconds = 0;  // Up to the first token.
  double decode_seconds = 0;   // All the other tokens, of which
  double draft_seconds = 0;    // this much went on drafting.
  int target_passes = 0;       // After the prompt's.
  int drafted_tokens = 0;      // Sent to the target for checking.
  int accepted_tokens = 0;
  ExpertStats prefill_experts;  // All zero unless experts stream.
  ExpertStats decode_experts;
};

// Medians, with `prompt_tokens` tokens of context.
struct PassTimings {
  double prefill_tok_s = 0;
  double decode_tok_s = 0;      // Without drafts.
  ExpertStats prefill_experts;  // Of all repeats.
  ExpertStats decode_experts;
  std::map<int, double> pass_ms;  // By tree size: the target's pass,
  std::map<int, double> step_ms;  // and drafting, pass and commit together.
};

// One loaded model with its drafters. It serves one call at a time.
class Engine {
 public:
  Engine(const std::filesystem::path& model, const EngineOptions& options);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  const ModelInfo& info() const;
  const Tokenizer& tokenizer() const;
  int context() const;
  const MemoryPlan& memory_plan() const;
  int expert_slots() const;       // Just now; 0 unless experts stream.
  std::string device() const;     // Such as "cpu (avx2, 2 threads)".
  uint64_t weight_bytes() const;  // Of the target, without streamed experts.
  uint64_t memory_bytes() const;  // All weights, KV and scratch now held.

  // Reuses the KV of whatever prefix the prompt shares with the previous request and its reply.
  Reply generate(const Request& request);

  // Forgets the cached text and all that the drafters learnt from it.
  void reset();

  // Calls visit(i, logits) with the prediction that follows tokens[i], for each i in order.
  void score(std::span<const TokenId> tokens, const std::function<void(int, std::span<const float>)>& visit);

  PassTimings measure(int prompt_tokens, int repeats);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace coppice
