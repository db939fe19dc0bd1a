#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/sampling_options.h"

namespace coppice {

// The levels of reasoning_effort that leave thinking on, in rising order.
inline constexpr std::string_view kReasoningEfforts[] = {"minimal", "low", "medium", "high", "xhigh", "max"};

// A conversation and how to continue it. An option that is unset keeps the model's default.
struct ChatRequest {
  Json messages = Json::array();     // As normalize_messages returns them.
  Json prompt;                       // If set, it is continued in place of the messages. See raw_prompt.h.
  bool continues_reply = false;      // The last message is the start of the answer.
  bool continuing_was_asked = true;  // Else that is only a protocol's default.
  bool may_truncate = false;         // The oldest turns are dropped if the window has no room for them.
  std::string saved_chat;            // The id of the saved chat that this goes on with, if any.
  Json template_variables = Json::object();
  bool thinking_was_asked = true;     // Else enable_thinking is only a protocol's default.
  std::optional<int> thought_budget;  // The most tokens that a thought may take.
  std::string verbosity;              // If set: low, medium or high.

  Json tools;  // Null, or a list that is not empty.
  bool must_call = false;
  std::string forced_tool;  // If set, the one call is to this.
  bool parallel_calls = true;
  bool forbids_calls = false;  // The tools were withdrawn by tool_choice.

  Json schema;          // If set, the answer is JSON of this schema,
  std::string grammar;  // or follows this GBNF grammar.

  SamplingOptions sampling;
  std::optional<uint64_t> seed;
  std::optional<int> max_tokens;
  std::vector<std::string> stop;
  std::vector<int32_t> stop_ids;  // Beside the model's own.
  bool ignore_eos = false;
  std::vector<std::pair<int32_t, float>> logit_bias;
  std::optional<int> logprobs;  // How many of the likeliest tokens to give beside each token's own.
  bool scores_prompt = false;   // The logprobs of a raw prompt's tokens are wanted too.
  int choices = 1;

  Json service_fields = Json::object();  // Those of Chat Completions that only a cloud service acts on, as they came.
};

// 1 to 64 letters, digits and hyphens.
bool is_chat_id(std::string_view text);

// A file's unknown field is likely a slip. A client's is likely for some other server.
enum class UnknownFields { kRefuse, kIgnore };

// Reads a list of messages, or a whole Chat Completions request. Errors start with any `origin` and name the field. A
// field that could change the reply and that we do not implement is kUnsupported; anything else wrong is
// kInvalidArgument.
ChatRequest parse_chat_request(const Json& json, std::string_view origin,
                               UnknownFields unknown = UnknownFields::kRefuse);
// Reads all of a request but its messages, which are already in `request`.
void parse_chat_settings(const Json& json, UnknownFields unknown, ChatRequest& request);
// Reads all of a request but its conversation and tools.
void parse_reply_settings(const Json& json, UnknownFields unknown, ChatRequest& request);

// Whether the last message could be the start of the answer.
bool ends_with_begun_reply(const ChatRequest& request);

// As a Chat Completions request for one choice, with only the fields that are set. The thought before a tool call goes
// under `thought_key`, as services that think between calls require.
Json write_chat_request(const ChatRequest& request, std::string_view thought_key = "reasoning_content");

}  // namespace coppice
