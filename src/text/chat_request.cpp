#include "text/chat_request.h"

#include <algorithm>
#include <charconv>
#include <climits>
#include <cmath>
#include <unordered_map>

#include "base/error.h"
#include "text/chat_messages.h"
#include "text/json_field.h"
#include "text/sampler_names.h"
#include "text/schema/schema_check.h"

namespace coppice {
namespace {

constexpr size_t kMaxListedStrings = 64;
constexpr size_t kMaxListedStringBytes = 1024;

constexpr size_t kMaxRequestTools = 512;
constexpr size_t kMaxRequestBiases = 4096;
constexpr int kMaxRequestChoices = 16;
constexpr int kMaxRequestLogprobs = 20;

constexpr std::string_view kKnownFields =
    " messages tools functions tool_choice function_call parallel_tool_calls chat_template_kwargs reasoning_effort "
    "thinking_token_budget verbosity continue_final_message repeat_penalty dry_sequence_breakers samplers seed "
    "max_tokens max_completion_tokens n_predict stop ignore_eos logit_bias logprobs top_logprobs n n_cmpl "
    "response_format json_schema grammar model stream stream_options cache_prompt saved_chat ";

// These concern a service's routing, billing, storage or speed, and never the reply's text.
constexpr std::string_view kServiceFields =
    " user metadata store service_tier safety_identifier prompt_cache_key prompt_cache_options prompt_cache_retention "
    "prediction ";

bool is_sampling_field(std::string_view name) {
  bool found = false;
  visit_sampling_fields([&](const SamplingField& field) { found = found || name == field.name; });
  return found;
}

// Clients often spell out the default of a feature they do not use.
void read_other_fields(const JsonField& body, UnknownFields unknown, ChatRequest& request) {
  static const Json kDefaults = Json::parse(R"({
    "best_of": 1, "modalities": ["text"], "audio": null, "web_search_options": null, "moderation": null, "suffix": "",
    "min_tokens": 0, "min_keep": 0, "lora": []})");
  const bool continues = body["continue_final_message"].json() == true;
  for (const auto& [name, field] : body.members()) {
    const std::string key(name);
    const Json& value = field.json();
    const auto is_among = [word = " " + key + " "](std::string_view names) {
      return names.find(word) != std::string_view::npos;
    };
    if (value.is_null() || is_among(kKnownFields) || is_sampling_field(key)) continue;
    if (key == "min_keep" && value == 1) continue;  // One token always stays.
    if (is_among(kServiceFields)) {
      request.service_fields[key] = value;
      continue;
    }
    if (key == "add_generation_prompt" && (value == true || continues)) continue;
    if (kDefaults.contains(key) && value == kDefaults[key]) continue;
    if (kDefaults.contains(key) && !kDefaults[key].is_null()) {
      field.unsupported(fmt::format("a value other than {}", kDefaults[key].dump()));
    }
    if (kDefaults.contains(key) || key == "add_generation_prompt" || unknown == UnknownFields::kRefuse) {
      field.unsupported("this field");
    }
  }
}

// Whichever of two spellings was used.
JsonField either_field(const JsonField& body, std::string_view name, std::string_view older_name) {
  if (body[name].given() && body[older_name].given() && body[name].json() != body[older_name].json()) {
    body[older_name].invalid(fmt::format("contradicts {}", name));
  }
  return body[name].given() ? body[name] : body[older_name];
}

// The place in `tools` of each name.
using ToolPlaces = std::unordered_map<std::string, size_t>;

ToolPlaces::const_iterator find_chosen_tool(const ToolPlaces& places, const JsonField& chosen) {
  if (const JsonField type = chosen["type"]; type.given() && type.string() != "function") {
    chosen.unsupported(fmt::format("a tool of type '{:.40}'", type.string()));
  }
  const JsonField name = (chosen["function"].given() ? chosen["function"] : chosen)["name"];
  const auto found = places.find(name.string());
  if (found == places.end()) name.expected("the name of a declared tool");
  return found;
}

void read_tool_choice(const JsonField& choice, const ToolPlaces& places, ChatRequest& request) {
  if (choice.json().is_object() && choice["allowed_tools"].given()) {
    Json allowed;
    for (const JsonField& entry : choice["allowed_tools"]["tools"].list()) {
      Json& tool = request.tools[find_chosen_tool(places, entry)->second];
      if (!tool.is_null()) allowed.push_back(std::exchange(tool, nullptr));
    }
    request.tools = std::move(allowed);
    const JsonField mode = choice["allowed_tools"]["mode"];
    if (mode.given()) mode.string();
    return read_tool_choice(mode, {}, request);
  }
  if (choice.json().is_object()) request.forced_tool = find_chosen_tool(places, choice)->first;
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
  ToolPlaces places;
  for (size_t i = 0; i < request.tools.size(); ++i) {
    const JsonField function(request.tools[i]["function"], fmt::format("tools[{}].function", i));
    if (!places.emplace(function["name"].string(), i).second) function["name"].expected("a name of its own");
    if (!function["parameters"].given()) continue;
    check_schema_size(function["parameters"]);
    if (function["strict"].boolean_or(false)) check_schema(function["parameters"]);
  }
  read_tool_choice(either_field(body, "tool_choice", "function_call"), places, request);
  request.parallel_calls = body["parallel_tool_calls"].boolean_or(true);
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
    request.service_fields["response_format"] = format.json();
  }
  take_schema(body["json_schema"]);
  // Only OpenAI's own two forms can go to a service as they are.
  if (const JsonField format = body["response_format"];
      body["json_schema"].given() || (format.given() && format["schema"].given())) {
    request.service_fields.erase("response_format");
  }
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
  for (const auto& [key, bias] : biases.members()) {
    int token = -1;
    const char* end = key.data() + key.size();
    if (std::from_chars(key.data(), end, token).ptr != end || token < 0) bias.invalid("the key must be a token id");
    add(token, bias);
  }
}

void read_logprobs(const JsonField& body, ChatRequest& request) {
  const JsonField wanted = body["logprobs"];
  const JsonField count = wanted.json().is_number() ? wanted : body["top_logprobs"];
  const int likeliest = count.given() ? static_cast<int>(count.integer(0, kMaxRequestLogprobs)) : 0;
  if (wanted.json().is_number() || wanted.boolean_or(likeliest > 0)) request.logprobs = likeliest;
}

void read_template_variables(const JsonField& body, ChatRequest& request) {
  const JsonField given = body["chat_template_kwargs"];
  check_template_variables(given.json(), "chat_template_kwargs");
  Json& variables = request.template_variables;
  if (given.given()) variables = given.json();

  if (const JsonField budget = body["thinking_token_budget"]; budget.given()) {
    request.thought_budget = budget.limit(0);
  }
  if (const JsonField verbosity = body["verbosity"]; verbosity.given()) {
    request.verbosity = verbosity.string();
    if (request.verbosity != "low" && request.verbosity != "medium" && request.verbosity != "high") {
      verbosity.expected("low, medium or high");
    }
  }
  const JsonField effort = body["reasoning_effort"];
  if (!effort.given()) return;
  if (effort.string() != "none" && std::ranges::count(kReasoningEfforts, effort.string()) == 0) {
    effort.expected("none, minimal, low, medium, high, xhigh or max");
  }
  // Either switch can turn thinking off.
  variables["enable_thinking"] = effort.string() != "none" && variables["enable_thinking"] != false;
  if (effort.string() != "none") variables.emplace("reasoning_effort", effort.string());
}

std::vector<std::string> read_short_strings(const JsonField& given) {
  std::vector<std::string> strings;
  if (!given.given()) return strings;
  if (!given.json().is_string() && !given.json().is_array()) given.expected("a string or a list of strings");
  if (given.json().size() > kMaxListedStrings) given.invalid(fmt::format("more than {} strings", kMaxListedStrings));
  for (const JsonField& entry : given.json().is_array() ? given.list() : std::vector{given}) {
    if (entry.string().empty() || entry.string().size() > kMaxListedStringBytes) {
      entry.expected(fmt::format("a string of 1 to {} bytes", kMaxListedStringBytes));
    }
    strings.push_back(entry.string());
  }
  return strings;
}

std::vector<SamplerStep> read_sampler_steps(const JsonField& samplers) {
  return samplers.json().is_string() ? steps_of_letters(samplers.string()) : steps_named(read_short_strings(samplers));
}

void read_sampling_fields(const JsonField& body, ChatRequest& request) {
  // Some servers spell "no limit" and "any seed" as -1.
  const auto read = [&]<class Number>(const SamplingField& field, std::optional<Number>& setting) {
    const bool has_alias = std::string_view(field.name) == "repetition_penalty";
    const JsonField given = has_alias ? either_field(body, field.name, "repeat_penalty") : body[field.name];
    if (!given.given()) return;
    if constexpr (std::is_integral_v<Number>) {
      setting =
          static_cast<int>(std::max(given.integer(-1, static_cast<int>(field.high)), static_cast<int64_t>(field.low)));
    } else {
      setting = static_cast<Number>(given.number(field.low, field.high));
    }
  };
  visit_sampling_fields(read, request.sampling);
  if (const JsonField breakers = body["dry_sequence_breakers"]; breakers.given())
    request.sampling.dry_sequence_breakers = read_short_strings(breakers);
  if (body["samplers"].given()) request.sampling.steps = read_sampler_steps(body["samplers"]);
  if (const JsonField seed = body["seed"]; seed.given() && seed.json().dump() != "-1") {
    request.seed = seed.json().is_number_unsigned() ? seed.json().get<uint64_t>()
                                                    : static_cast<uint64_t>(seed.integer(INT64_MIN, INT64_MAX));
  }
  JsonField most = either_field(body, "max_completion_tokens", "max_tokens");
  if (!most.given()) most = body["n_predict"];
  if (most.given() && !(most.json().is_number() && most.json().get<double>() == -1)) request.max_tokens = most.limit(1);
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

bool ends_with_begun_reply(const ChatRequest& request) {
  const Json& last = request.messages.back();
  return request.messages.size() > 1 && last["role"] == "assistant" && !last.contains("tool_calls");
}

void parse_chat_settings(const Json& json, UnknownFields unknown, ChatRequest& request) {
  const JsonField body(json, "");
  read_offered_tools(body, request);
  read_template_variables(body, request);
  parse_reply_settings(json, unknown, request);
  request.continues_reply = body["continue_final_message"].boolean_or(false);
  if (request.continues_reply && !ends_with_begun_reply(request)) {
    body["continue_final_message"].invalid("the last message must be an assistant's text, and not the first");
  }
}

void parse_reply_settings(const Json& json, UnknownFields unknown, ChatRequest& request) {
  const JsonField body(json, "");
  read_other_fields(body, unknown, request);
  read_sampling_fields(body, request);
  request.stop = read_short_strings(body["stop"]);
  if (const JsonField id = body["saved_chat"]; id.given()) {
    request.saved_chat = id.string();
    if (!is_chat_id(request.saved_chat)) id.expected("1 to 64 letters, digits and hyphens");
  }
  request.ignore_eos = body["ignore_eos"].boolean_or(false);
  if (body["logit_bias"].given()) read_logit_bias(body["logit_bias"], request);
  read_logprobs(body, request);
  if (const JsonField choices = either_field(body, "n", "n_cmpl"); choices.given())
    request.choices = static_cast<int>(choices.integer(1, kMaxRequestChoices));
  read_answer_format(body, request);
}

bool is_chat_id(std::string_view text) {
  const auto is_plain = [](char c) {
    return (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '-';
  };
  return !text.empty() && text.size() <= 64 && std::ranges::all_of(text, is_plain);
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
