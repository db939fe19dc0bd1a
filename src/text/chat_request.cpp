#include "text/chat_request.h"

#include <algorithm>
#include <climits>

#include "base/error.h"
#include "text/chat_messages.h"
#include "text/json_field.h"

namespace coppice {
namespace {

constexpr size_t kMaxRequestStops = 64;
constexpr size_t kMaxRequestStopBytes = 1024;

constexpr std::string_view kImplementedFields[] = {"messages",
                                                   "tools",
                                                   "functions",
                                                   "tool_choice",
                                                   "function_call",
                                                   "chat_template_kwargs",
                                                   "reasoning_effort",
                                                   "temperature",
                                                   "top_k",
                                                   "top_p",
                                                   "min_p",
                                                   "repetition_penalty",
                                                   "repeat_penalty",
                                                   "presence_penalty",
                                                   "frequency_penalty",
                                                   "seed",
                                                   "max_tokens",
                                                   "max_completion_tokens",
                                                   "stop"};

// These concern routing, billing, delivery or speed, and never the reply's text.
constexpr std::string_view kIgnoredFields[] = {"model",
                                               "stream",
                                               "stream_options",
                                               "user",
                                               "metadata",
                                               "store",
                                               "service_tier",
                                               "safety_identifier",
                                               "prompt_cache_key",
                                               "prompt_cache_retention",
                                               "cache_prompt",
                                               "prediction"};

// Clients often spell out the default of a feature they do not use.
void refuse_unless_default(const JsonField& field, const std::string& key) {
  static const Json kDefaults = Json::parse(R"({
    "n": 1, "best_of": 1, "logprobs": false, "top_logprobs": 0, "logit_bias": {}, "response_format": {"type": "text"},
    "modalities": ["text"], "parallel_tool_calls": true, "verbosity": "medium", "echo": false, "ignore_eos": false,
    "min_tokens": 0, "typical_p": 1, "add_generation_prompt": true, "continue_final_message": false})");
  if (!field.given()) return;
  if (!kDefaults.contains(key)) field.unsupported("this field");
  if (field.json() != kDefaults[key]) field.unsupported(fmt::format("a value other than {}", kDefaults[key].dump()));
}

void refuse_unimplemented_fields(const JsonField& body, bool offers_tools) {
  for (const auto& [key, value] : body.object().get_ref<const Json::object_t&>()) {
    if (std::ranges::count(kImplementedFields, key) || std::ranges::count(kIgnoredFields, key)) continue;
    if (key == "parallel_tool_calls" && !offers_tools) continue;
    refuse_unless_default(body[key], key);
  }
}

// Whichever of two spellings was used.
JsonField either_field(const JsonField& body, std::string_view name, std::string_view older_name) {
  if (body[name].given() && body[older_name].given() && body[name].json() != body[older_name].json()) {
    body[older_name].invalid(fmt::format("contradicts {}", name));
  }
  return body[name].given() ? body[name] : body[older_name];
}

void read_offered_tools(const JsonField& body, ChatRequest& request) {
  request.tools = normalize_tools(either_field(body, "tools", "functions").json());
  const JsonField choice = either_field(body, "tool_choice", "function_call");
  if (choice.json() == "none") {
    request.tools = nullptr;
  } else if (choice.json() == "required" || choice.json().is_object()) {
    choice.unsupported("forcing a tool call");
  } else if (choice.given() && choice.json() != "auto") {
    choice.expected("auto or none");
  }
  if (request.tools.is_null()) return;
  for (const JsonField& tool : JsonField(request.tools, "tools").list()) {
    const JsonField strict = tool["function"]["strict"];
    if (strict.given() && strict.boolean()) strict.unsupported("enforcing a tool's schema");
  }
}

void read_template_variables(const JsonField& body, ChatRequest& request) {
  const JsonField given = body["chat_template_kwargs"];
  check_template_variables(given.json(), "chat_template_kwargs");
  Json& variables = request.template_variables;
  if (given.given()) variables = given.json();

  const JsonField effort = body["reasoning_effort"];
  if (!effort.given()) return;
  constexpr std::string_view kEfforts[] = {"none", "minimal", "low", "medium", "high", "xhigh", "max"};
  if (!std::ranges::count(kEfforts, effort.string())) effort.expected("none, minimal, low, medium, high, xhigh or max");
  // Either switch can turn thinking off.
  variables["enable_thinking"] = effort.string() != "none" && variables["enable_thinking"] != false;
  if (effort.string() != "none") variables.emplace("reasoning_effort", effort.string());
}

void read_sampling_fields(const JsonField& body, ChatRequest& request) {
  const auto number = [](const JsonField& field, double low, double high) -> std::optional<float> {
    if (!field.given()) return std::nullopt;
    return static_cast<float>(field.number(low, high));
  };
  request.temperature = number(body["temperature"], 0, 100);
  request.top_p = number(body["top_p"], 0, 1);
  request.min_p = number(body["min_p"], 0, 1);
  request.repetition_penalty = number(either_field(body, "repetition_penalty", "repeat_penalty"), 0.01, 100);
  request.presence_penalty = number(body["presence_penalty"], -2, 2);
  request.frequency_penalty = number(body["frequency_penalty"], -2, 2);
  // Some servers spell "no limit" as -1.
  if (const JsonField top_k = body["top_k"]; top_k.given()) {
    request.top_k = std::max(0, static_cast<int>(top_k.integer(-1, INT_MAX)));
  }
  if (const JsonField seed = body["seed"]; seed.given()) {
    request.seed = seed.json().is_number_unsigned() ? seed.json().get<uint64_t>()
                                                    : static_cast<uint64_t>(seed.integer(INT64_MIN, INT64_MAX));
  }
  if (const JsonField limit = either_field(body, "max_completion_tokens", "max_tokens"); limit.given()) {
    request.max_tokens = static_cast<int>(limit.integer(1, INT_MAX));
  }
}

std::vector<std::string> read_stop_strings(const JsonField& stop) {
  std::vector<std::string> strings;
  if (!stop.given()) return strings;
  if (!stop.json().is_string() && !stop.json().is_array()) stop.expected("a string or a list of strings");
  if (stop.json().size() > kMaxRequestStops) stop.invalid(fmt::format("more than {} strings", kMaxRequestStops));
  for (const JsonField& entry : stop.json().is_array() ? stop.list() : std::vector{stop}) {
    if (entry.string().empty() || entry.string().size() > kMaxRequestStopBytes) {
      entry.expected(fmt::format("a string of 1 to {} bytes", kMaxRequestStopBytes));
    }
    strings.push_back(entry.string());
  }
  return strings;
}

ChatRequest read_request(const Json& json) {
  ChatRequest request;
  if (json.is_array()) {
    request.messages = normalize_messages(json);
    return request;
  }
  if (!json.contains("messages")) {
    fail(ErrorKind::kInvalidArgument, "expected a list of messages, or an object with a \"messages\" list");
  }
  JsonField(json, "the request").check_depth();
  const JsonField body(json, "");
  request.messages = normalize_messages(body["messages"].json());
  read_offered_tools(body, request);
  refuse_unimplemented_fields(body, !request.tools.is_null());
  read_template_variables(body, request);
  read_sampling_fields(body, request);
  request.stop = read_stop_strings(body["stop"]);
  return request;
}

}  // namespace

ChatRequest parse_chat_request(const Json& json, std::string_view origin) {
  try {
    return read_request(json);
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", origin, error.what());
  }
}

}  // namespace coppice
