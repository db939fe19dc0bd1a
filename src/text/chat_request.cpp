#include "text/chat_request.h"

#include <algorithm>
#include <charconv>
#include <climits>
#include <cmath>

#include "base/error.h"
#include "text/chat_messages.h"
#include "text/grammar/schema.h"
#include "text/json_field.h"
#include "text/tools/call_block.h"

namespace coppice {
namespace {

constexpr size_t kMaxRequestStops = 64;
constexpr size_t kMaxRequestStopBytes = 1024;

constexpr size_t kMaxRequestTools = 512;
constexpr size_t kMaxRequestBiases = 4096;
constexpr int kMaxRequestChoices = 16;
constexpr int kMaxRequestLogprobs = 20;

constexpr std::string_view kImplementedFields =
    " messages tools functions tool_choice function_call parallel_tool_calls chat_template_kwargs reasoning_effort "
    "continue_final_message temperature top_k top_p min_p repetition_penalty repeat_penalty presence_penalty "
    "frequency_penalty seed max_tokens max_completion_tokens n_predict stop ignore_eos logit_bias logprobs "
    "top_logprobs thinking_token_budget "
    "n response_format json_schema grammar ";

// These concern routing, billing, delivery or speed, and never the reply's text.
constexpr std::string_view kIgnoredFields =
    " model stream stream_options user metadata store service_tier safety_identifier prompt_cache_key "
    "prompt_cache_retention cache_prompt prediction ";

// Clients often spell out the default of a feature they do not use.
void refuse_unimplemented_fields(const JsonField& body, UnknownFields unknown) {
  static const Json kDefaults = Json::parse(R"({
    "best_of": 1, "modalities": ["text"], "audio": null, "web_search_options": null, "suffix": "", "min_tokens": 0,
    "typical_p": 1, "mirostat": 0, "dry_multiplier": 0, "xtc_probability": 0, "dynatemp_range": 0, "lora": []})");
  for (const auto& [key, value] : body.object().get_ref<const Json::object_t&>()) {
    const auto is_among = [word = " " + key + " "](std::string_view names) {
      return names.find(word) != std::string_view::npos;
    };
    if (value.is_null() || is_among(kImplementedFields) || is_among(kIgnoredFields)) continue;
    if (key == "add_generation_prompt" && (value == true || body["continue_final_message"].json() == true)) continue;
    if (kDefaults.contains(key) && value == kDefaults[key]) continue;
    if (kDefaults.contains(key) && !kDefaults[key].is_null()) {
      body[key].unsupported(fmt::format("a value other than {}", kDefaults[key].dump()));
    }
    if (kDefaults.contains(key) || key == "add_generation_prompt" || unknown == UnknownFields::kRefuse) {
      body[key].unsupported("this field");
    }
  }
}

bool flag_or(const JsonField& field, bool fallback) { return field.given() ? field.boolean() : fallback; }

// Whichever of two spellings was used.
JsonField either_field(const JsonField& body, std::string_view name, std::string_view older_name) {
  if (body[name].given() && body[older_name].given() && body[name].json() != body[older_name].json()) {
    body[older_name].invalid(fmt::format("contradicts {}", name));
  }
  return body[name].given() ? body[name] : body[older_name];
}

void read_tool_choice(const JsonField& choice, ChatRequest& request) {
  const auto declared = [&](const JsonField& named) -> const std::string& {
    const JsonField name = (named["function"].given() ? named["function"] : named)["name"];
    if (find_tool(request.tools, name.string()) == nullptr) name.expected("the name of a declared tool");
    return name.string();
  };
  if (choice.json().is_object() && choice["allowed_tools"].given()) {
    Json allowed;
    for (const JsonField& tool : choice["allowed_tools"]["tools"].list()) {
      allowed.push_back({{"type", "function"}, {"function", *find_tool(request.tools, declared(tool))}});
    }
    request.tools = std::move(allowed);
    return read_tool_choice(choice["allowed_tools"]["mode"], request);
  }
  if (choice.json().is_object()) request.forced_tool = declared(choice);
  request.must_call = choice.json() == "required" || choice.json().is_object();
  request.forbids_calls = choice.json() == "none";
  if (request.forbids_calls) request.tools = nullptr;
  if (request.must_call && request.tools.is_null()) choice.invalid("there are no tools to call");
  if (choice.given() && !request.must_call && !request.forbids_calls && choice.json() != "auto") {
    choice.expected("auto, none, required or a tool");
  }
}

void read_offered_tools(const JsonField& body, ChatRequest& request) {
  const JsonField offered = either_field(body, "tools", "functions");
  if (offered.json().size() > kMaxRequestTools) offered.invalid(fmt::format("more than {} tools", kMaxRequestTools));
  request.tools = normalize_tools(offered.json());
  for (size_t i = 0; i < request.tools.size(); ++i) {
    const JsonField function(request.tools[i]["function"], fmt::format("tools[{}].function", i));
    if (find_tool(request.tools, function["name"].string()) != &function.json())
      function["name"].expected("a name of its own");
    if (!function["parameters"].given()) continue;
    check_schema_size(function["parameters"]);
    if (flag_or(function["strict"], false)) check_schema(function["parameters"]);
  }
  read_tool_choice(either_field(body, "tool_choice", "function_call"), request);
  request.parallel_calls = flag_or(body["parallel_tool_calls"], true);
}

// Some servers take the schema beside the type, or with no response_format at all.
void read_answer_format(const JsonField& body, ChatRequest& request) {
  const auto take_schema = [&](const JsonField& schema) {
    if (!schema.given()) return;
    check_schema(schema);
    request.schema = schema.json();
  };
  if (const JsonField format = body["response_format"];
      format.given() && format["type"].given() && format["type"].json() != "text") {
    const std::string& type = format["type"].string();
    if (type != "json_object" && type != "json_schema") format["type"].expected("text, json_object or json_schema");
    take_schema(format["json_schema"].given() ? format["json_schema"]["schema"] : format["schema"]);
    if (request.schema.is_null() && type == "json_schema") format["json_schema"].expected("an object with a schema");
    if (request.schema.is_null() || request.schema == Json::object()) request.schema = {{"type", "object"}};
  }
  take_schema(body["json_schema"]);
  if (!body["grammar"].given()) return;
  request.grammar = body["grammar"].string();
  if (request.grammar.size() > kMaxSchemaBytes)
    body["grammar"].invalid(fmt::format("more than {} bytes", kMaxSchemaBytes));
  if (!request.grammar.empty() && !request.schema.is_null())
    body["grammar"].invalid("cannot be used with a JSON format");
}

// An object from ids to numbers, or a list of such pairs. A bias of -100 or false bans the token.
void read_logit_bias(const JsonField& biases, ChatRequest& request) {
  if (biases.json().size() > kMaxRequestBiases) biases.invalid(fmt::format("more than {} tokens", kMaxRequestBiases));
  const auto add = [&](int64_t token, const JsonField& bias) {
    const double value = bias.json() == false ? -100 : bias.number(-100, 100);
    request.logit_bias.emplace_back(token, value == -100 ? -INFINITY : value);
  };
  if (biases.json().is_array()) {
    for (const JsonField& pair : biases.list()) {
      if (pair.list().size() != 2) pair.expected("a token id and a bias");
      add(pair.list()[0].integer(0, INT_MAX), pair.list()[1]);
    }
    return;
  }
  for (const auto& [key, value] : biases.object().get_ref<const Json::object_t&>()) {
    int token = -1;
    const char* end = key.data() + key.size();
    if (std::from_chars(key.data(), end, token).ptr != end || token < 0)
      biases[key].invalid("the key must be a token id");
    add(token, biases[key]);
  }
}

void read_logprobs(const JsonField& body, ChatRequest& request) {
  const JsonField wanted = body["logprobs"];
  const JsonField count = wanted.json().is_number() ? wanted : body["top_logprobs"];
  const int likeliest = count.given() ? static_cast<int>(count.integer(0, kMaxRequestLogprobs)) : 0;
  if (wanted.json().is_number() || flag_or(wanted, likeliest > 0)) request.logprobs = likeliest;
}

void read_template_variables(const JsonField& body, ChatRequest& request) {
  const JsonField given = body["chat_template_kwargs"];
  check_template_variables(given.json(), "chat_template_kwargs");
  Json& variables = request.template_variables;
  if (given.given()) variables = given.json();

  if (const JsonField budget = body["thinking_token_budget"]; budget.given()) {
    request.thought_budget = static_cast<int>(budget.integer(0, INT_MAX));
  }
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
  // Some servers spell "no limit" and "any seed" as -1.
  if (const JsonField top_k = body["top_k"]; top_k.given()) {
    request.top_k = std::max(0, static_cast<int>(top_k.integer(-1, INT_MAX)));
  }
  if (const JsonField seed = body["seed"]; seed.given() && seed.json().dump() != "-1") {
    request.seed = seed.json().is_number_unsigned() ? seed.json().get<uint64_t>()
                                                    : static_cast<uint64_t>(seed.integer(INT64_MIN, INT64_MAX));
  }
  JsonField limit = either_field(body, "max_completion_tokens", "max_tokens");
  if (!limit.given()) limit = body["n_predict"];
  if (limit.given() && limit.json().dump() != "-1") request.max_tokens = static_cast<int>(limit.integer(1, INT_MAX));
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

ChatRequest read_request(const Json& json, UnknownFields unknown) {
  ChatRequest request;
  if (json.is_array()) {
    request.messages = normalize_messages(json);
    return request;
  }
  if (!json.contains("messages")) {
    fail(ErrorKind::kInvalidArgument, "expected a list of messages, or an object with a \"messages\" list");
  }
  JsonField(json, "the request").check_depth();
  request.messages = normalize_messages(json["messages"]);
  parse_chat_settings(json, unknown, request);
  return request;
}

}  // namespace

void parse_chat_settings(const Json& json, UnknownFields unknown, ChatRequest& request) {
  const JsonField body(json, "");
  read_offered_tools(body, request);
  read_template_variables(body, request);
  parse_reply_settings(json, unknown, request);
  request.continues_reply = flag_or(body["continue_final_message"], false);
  const Json& last = request.messages.back();
  if (request.continues_reply &&
      (request.messages.size() == 1 || last["role"] != "assistant" || last.contains("tool_calls"))) {
    body["continue_final_message"].invalid("the last message must be an assistant's text, and not the first");
  }
}

void parse_reply_settings(const Json& json, UnknownFields unknown, ChatRequest& request) {
  const JsonField body(json, "");
  refuse_unimplemented_fields(body, unknown);
  read_sampling_fields(body, request);
  request.stop = read_stop_strings(body["stop"]);
  request.ignore_eos = flag_or(body["ignore_eos"], false);
  if (body["logit_bias"].given()) read_logit_bias(body["logit_bias"], request);
  read_logprobs(body, request);
  if (body["n"].given()) request.choices = static_cast<int>(body["n"].integer(1, kMaxRequestChoices));
  read_answer_format(body, request);
}

ChatRequest parse_chat_request(const Json& json, std::string_view origin, UnknownFields unknown) {
  try {
    return read_request(json, unknown);
  } catch (const Error& error) {
    if (origin.empty()) throw;
    fail(error.kind(), "{}: {}", origin, error.what());
  }
}

}  // namespace coppice
