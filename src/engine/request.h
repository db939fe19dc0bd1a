#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/token_constraint.h"
#include "decode/ranking.h"
#include "engine/prompt_picture.h"
#include "experts/expert_stats.h"
#include "model/text_conventions.h"
#include "text/thoughts.h"
#include "text/tools/call_markers.h"

namespace coppice {

struct Sampling;

// How a reply's thought is told from its answer. With no markers, all is answer.
struct Thinking {
  ThoughtMarkers markers;
  ThoughtState start = ThoughtState::kUndecided;
  bool expected = false;   // Chooses between the model's two sets of sampling defaults.
  bool forbidden = false;  // The reply ends as soon as it opens a thought.
};

struct ReplyToken {
  TokenId id = 0;
  bool drafted = false;
  bool in_thought = false;  // It belongs to the thought or its markers, and starts no answer.
  // If asked for, and as the model gave them: before temperature, filters, penalties or a grammar.
  float logprob = 0;
  std::vector<ScoredToken> likeliest{};
};

// All but `cancelled` are called on the thread that waits for the reply, so a slow one delays no other request. If one
// throws, the request ends and that is rethrown.
struct ReplyCallbacks {
  std::function<void(const Sampling&)> on_sampling;    // Told the settings in force, and then
  std::function<void(int prompt_tokens)> on_accepted;  // this, once the request has been checked and queued.
  std::function<void()> on_quiet;                      // After each second in which there is no token.
  std::function<void(double)> on_prompt_progress;      // Told the share of the prompt that has been read.
  std::function<void(const ReplyToken&)> on_token;     // Before any text that the token completes.
  std::function<void(std::string_view)> on_text;       // Gets the answer in pieces, each of them valid UTF-8,
  std::function<void(std::string_view)> on_thought;    // and this the thought before it.
  std::function<bool()> cancelled;                     // Asked often, on the engine's thread.
};

struct Request {
  static constexpr int kMostLogprobs = 20;

  std::vector<TokenId> prompt;
  std::vector<PromptPicture> pictures;  // In order. The prompt has some token in the place of each of their rows.
  // Ascending lengths of the prompt at which a later one may well differ. A model that cannot rewind saves its state
  // there.
  std::vector<int> checkpoints;
  std::string saved_chat;  // If set, the prompt's state is stored on disk with that chat.
  SamplingOptions sampling;
  std::vector<ScoredToken> logit_bias;
  std::shared_ptr<TokenConstraint> constraint;  // A fresh one, which the reply uses up.
  std::optional<uint64_t> seed;                 // Unset: a fresh one.
  std::optional<int> max_tokens;                // Unset: until the model stops or the window is full.
  std::vector<std::string> stop;
  std::vector<TokenId> stop_ids;  // Beside the model's own.
  bool ignore_stop_ids = false;
  std::optional<int> logprobs;  // If set, each token has its own and those of this many likeliest.
  Thinking thinking;
  std::vector<std::string> markup;  // Special tokens that are kept in the text.
  CallMarkers calls;                // No stop string ends a call.
  ReplyCallbacks callbacks;
};

// Only a cloud service has a content filter.
enum class FinishReason { kStop, kLength, kCancelled, kContentFilter };

struct Reply {
  std::string text;  // The answer.
  std::string thought;
  bool ended_in_thought = false;
  std::vector<TokenId> tokens;  // Ends with the stop id, if one ended it.
  int thought_tokens = 0;
  FinishReason finish_reason = FinishReason::kStop;
  std::string stop_string;  // The one that ended it, if any.
  std::string warning;      // Of something that went wrong beside the reply.
  uint64_t seed = 0;
  int cached_tokens = 0;       // Prompt tokens that earlier requests had already computed.
  double prefill_seconds = 0;  // From leaving the queue up to the first token.
  double decode_seconds = 0;   // All the other tokens, of which
  double draft_seconds = 0;    // this much went on drafting.
  int target_passes = 0;       // After the prompt's.
  int drafted_tokens = 0;      // Sent to the target for checking.
  int accepted_tokens = 0;
  ExpertStats prefill_experts;  // All zero unless experts stream. A shared pass counts for each of its requests.
  ExpertStats decode_experts;
};

}  // namespace coppice
