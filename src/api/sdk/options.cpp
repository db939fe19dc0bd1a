#include "api/sdk/options.h"

#include <algorithm>

#include "api/cloud_model.h"
#include "api/sizes.h"
#include "base/error.h"
#include "text/chat_messages.h"
#include "text/json_field.h"
#include "text/schema/schema_check.h"

namespace coppice::sdk {
namespace {

constexpr std::string_view kLoadOptions[] = {"home",       "draft", "device",    "threads",      "context", "memory",
                                             "gpu_memory", "kv",    "tree_size", "skip_experts", "parallel"};
constexpr std::string_view kOpeningOptions[] = {"system", "messages"};
// These are as in a Chat Completions request,
constexpr std::string_view kRequestOptions[] = {
    "temperature",       "top_k", "top_p",      "min_p", "repetition_penalty", "presence_penalty",
    "frequency_penalty", "seed",  "max_tokens", "stop",  "ignore_eos",         "reasoning_effort",
    "grammar",           "tools", "tool_choice"};
// and these are our own.
constexpr std::string_view kTurnOptions[] = {"schema", "thinking", "max_tool_rounds"};

bool is_among(std::span<const std::string_view> names, std::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

Json parse_options(std::string_view json) {
  try {
    return json.empty() ? Json::object() : JsonField(parse_json(json, "options"), "options").object();
  } catch (const Error& error) {
    throw Error(ErrorKind::kInvalidArgument, error.what());
  }
}

void check_name(std::string_view name, std::string_view what) {
  if (name.empty() || name.find('\0') != std::string_view::npos)
    fail(ErrorKind::kInvalidArgument, "{} must not be empty or hold a NUL", what);
}

void read_load_option(const std::string& name, const JsonField& value, ModelChoice& choice) {
  const auto integer = [&](int low, int high) { return static_cast<int>(value.integer(low, high)); };
  const auto size = [&]() -> uint64_t {
    return value.json().is_string() ? parse_size(value.string(), name.c_str()) : value.integer(1, INT64_MAX);
  };
  EngineOptions& engine = choice.loading.engine;
  if (name == "home" || name == "draft") check_name(value.string(), name);
  if (name == "home") choice.home = value.string();
  if (name == "draft") choice.loading.draft = value.string();
  if (name == "threads") engine.threads = integer(1, 1024);
  if (name == "context") engine.context = integer(2, kMaxContext);
  if (name == "tree_size") engine.tree_size = integer(1, 32);
  if (name == "parallel") engine.parallel = integer(1, 32);
  if (name == "memory") engine.memory = size();
  if (name == "gpu_memory") engine.gpu_memory = size();
  if (name == "skip_experts") engine.skip_below = static_cast<float>(value.number(0, 1));
  if (name == "device") {
    engine.device = value.string();
    check_device_choice(engine.device, "device");
  }
  if (name == "kv") {
    if (value.string() != "f16" && value.string() != "q8") value.expected("f16 or q8");
    engine.kv_type = value.string() == "q8" ? KvType::kQ8 : KvType::kF16;
  }
}

// `system` takes the place of the messages' own, as on the command line.
Json read_opening(const JsonField& options) {
  const JsonField given = options["messages"];
  Json messages = given.given() && !given.list().empty() ? normalize_messages(given.json()) : Json::array();
  if (!options["system"].given()) return messages;
  if (!messages.empty() && messages[0]["role"] == "system") messages.erase(0);
  messages.insert(messages.begin(), make_message("system", options["system"].string()));
  return messages;
}

}  // namespace

SessionOptions read_session_options(std::string_view model, std::string_view json) {
  check_name(model, "the model");
  const Json given = parse_options(json);
  const JsonField fields(given, "");
  SessionOptions options;
  ModelChoice& choice = options.choice;
  choice.model = model;
  for (const std::string_view name : kLoadOptions) {
    if (fields[name].given()) read_load_option(std::string(name), fields[name], choice);
    choice.key += fields[name].json().dump() + ',';
  }
  if (!model.starts_with(CloudModel::kPrefix))
    choice.home = std::filesystem::absolute(choice.home.empty() ? Store::default_home() : choice.home);
  choice.key += choice.home.string() + '\0' + choice.model;
  options.messages = read_opening(fields);
  for (const auto& [name, value] : given.get_ref<const Json::object_t&>()) {
    if (!is_among(kLoadOptions, name) && !is_among(kOpeningOptions, name)) options.turn_defaults[name] = value;
  }
  read_turn_options(options.turn_defaults, "");  // Refuses now what every turn would.
  return options;
}

TurnOptions read_turn_options(const Json& defaults, std::string_view json) {
  Json given = defaults;
  given.update(parse_options(json));
  Json body;
  body["messages"].push_back(make_message("user", ""));
  for (const auto& [name, value] : given.get_ref<const Json::object_t&>()) {
    if (is_among(kRequestOptions, name)) {
      body[name] = value;
    } else if (is_among(kLoadOptions, name) || is_among(kOpeningOptions, name)) {
      fail(ErrorKind::kInvalidArgument, "{} is an option of the session, not of one reply", name);
    } else if (!is_among(kTurnOptions, name)) {
      fail(ErrorKind::kInvalidArgument, "there is no option named \"{:.80}\"", name);
    }
  }
  TurnOptions options{parse_chat_request(body, "")};
  ChatRequest& request = options.request;
  request.messages.clear();
  const JsonField fields(given, "");
  if (const JsonField schema = fields["schema"]; schema.given()) {
    if (!request.grammar.empty()) schema.invalid("cannot be used with a grammar");
    check_schema(schema);
    request.schema = schema.json();
  }
  if (fields["thinking"].given()) request.template_variables["enable_thinking"] = fields["thinking"].boolean();
  if (fields["max_tool_rounds"].given())
    options.max_tool_rounds = static_cast<int>(fields["max_tool_rounds"].integer(1, 1000));
  return options;
}

}  // namespace coppice::sdk
