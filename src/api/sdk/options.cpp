#include "api/sdk/options.h"

#include <algorithm>

#include "api/cloud_model.h"
#include "api/engine_settings.h"
#include "api/sizes.h"
#include "base/error.h"
#include "text/chat_messages.h"
#include "text/chat_pictures.h"
#include "text/json_field.h"
#include "text/schema/schema_check.h"

namespace coppice::sdk {
namespace {

constexpr std::string_view kPullOptions[] = {"home", "quant", "name", "force"};
constexpr std::string_view kModelOptions[] = {"home", "draft"};
constexpr std::string_view kOpeningOptions[] = {"system", "messages"};
// These and the sampling settings are as in a Chat Completions request,
constexpr std::string_view kRequestOptions[] = {"seed",    "max_tokens", "stop",       "ignore_eos", "reasoning_effort",
                                                "grammar", "tools",      "tool_choice"};
// and these are our own.
constexpr std::string_view kTurnOptions[] = {"schema", "thinking", "max_tool_rounds", "images"};
constexpr std::string_view kEmbedOptions[] = {"truncate", "normalize", "dimensions", "prompt", "prompt_name"};
constexpr std::string_view kRerankOptions[] = {"truncate", "instruction", "raw_scores"};

bool is_among(std::span<const std::string_view> names, std::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

Json parse_argument(std::string_view json, const char* name) {
  try {
    return parse_json(json, name);
  } catch (const Error& error) {
    throw Error(ErrorKind::kInvalidArgument, error.what());
  }
}

Json parse_options(std::string_view json) {
  return json.empty() ? Json::object() : JsonField(parse_argument(json, "options"), "options").object();
}

[[noreturn]] void refuse_option(std::string_view name) {
  fail(ErrorKind::kInvalidArgument, "there is no option named \"{:.80}\"", name);
}

void check_name(std::string_view name, std::string_view what) {
  if (name.empty() || name.find('\0') != std::string_view::npos)
    fail(ErrorKind::kInvalidArgument, "{} must not be empty or hold a NUL", what);
}

// Absolute, so that a later change of the working folder does not move it.
std::filesystem::path read_home(const JsonField& home) {
  if (!home.given()) return std::filesystem::absolute(Store::default_home());
  check_name(home.string(), "home");
  return std::filesystem::absolute(home.string());
}

bool is_session_option(std::string_view name) {
  return is_among(kModelOptions, name) || is_among(kOpeningOptions, name) || find_engine_setting(name) != nullptr;
}

bool is_request_option(std::string_view name) {
  bool found = is_among(kRequestOptions, name);
  visit_sampling_fields([&](const SamplingField& field) { found = found || name == field.name; });
  return found;
}

class JsonSetting final : public SettingValue {
 public:
  JsonSetting(const JsonField& options, std::string_view name) : name_(name), value_(options[name]) {}

  std::string name() const override { return name_; }
  std::string text() const override { return value_.string(); }
  bool is(std::string_view word) const override { return value_.json().is_string() && value_.string() == word; }
  int integer(int low, int high) const override { return static_cast<int>(value_.integer(low, high)); }
  float number(float low, float high) const override { return static_cast<float>(value_.number(low, high)); }
  uint64_t bytes() const override {
    return value_.json().is_string() ? parse_size(value_.string(), name_.c_str()) : value_.integer(1, INT64_MAX);
  }

 private:
  std::string name_;
  JsonField value_;
};

// `system` takes the place of the messages' own, as on the command line.
Json read_opening(const JsonField& options) {
  const JsonField given = options["messages"];
  Json messages = given.given() && !given.list().empty() ? normalize_messages(given.json()) : Json::array();
  if (!options["system"].given()) return messages;
  if (!messages.empty() && messages[0]["role"] == "system") messages.erase(0);
  messages.insert(messages.begin(), make_message("system", options["system"].string()));
  return messages;
}

Json read_picture_option(const JsonField& given) {
  const std::string& text = given.string();
  check_name(text, given.path());
  try {
    return text.starts_with("data:") ? picture_part_of_data(text).value() : picture_part_of_path(text);
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", given.path(), error.what());
  }
}

}  // namespace

EmbedRequest read_embed_request(std::optional<std::string_view> query, std::string_view texts,
                                std::string_view options) {
  EmbedRequest request{query ? Json(*query) : Json(), parse_argument(texts, query ? "documents" : "texts"),
                       parse_options(options)};
  for (const auto& [name, value] : request.options.items()) {
    if (!is_among(query ? std::span<const std::string_view>(kRerankOptions) : kEmbedOptions, name)) refuse_option(name);
  }
  return request;
}

StoreOptions read_store_options(std::string_view json) {
  const Json given = parse_options(json);
  const JsonField fields(given, "");
  for (const auto& [name, value] : fields.members()) {
    if (name != "home") refuse_option(name);
  }
  return {read_home(fields["home"]), {}};
}

StoreOptions read_pull_options(std::string_view json) {
  const Json given = parse_options(json);
  const JsonField fields(given, "");
  for (const auto& [name, value] : fields.members()) {
    if (!is_among(kPullOptions, name)) refuse_option(name);
  }
  StoreOptions options{read_home(fields["home"]), {}};
  if (const JsonField quant = fields["quant"]; quant.given()) {
    options.pull.quant = parse_quant(quant.string());
    if (!options.pull.quant) quant.expected("q4, q5, q6, q8 or f16");
  }
  options.pull.name = fields["name"].string_or_empty();
  if (fields["force"].boolean_or(false)) options.pull.memory = UINT64_MAX;
  return options;
}

Json read_messages(std::string_view json) { return normalize_messages(parse_argument(json, "messages")); }

SessionOptions read_session_options(std::string_view model, std::string_view json) {
  check_name(model, "the model");
  const Json given = parse_options(json);
  const JsonField fields(given, "");
  SessionOptions options;
  ModelChoice& choice = options.choice;
  choice.model = model;
  for (const std::string_view name : kModelOptions) {
    if (fields[name].given()) check_name(fields[name].string(), name);
  }
  if (fields["draft"].given()) choice.loading.draft = fields["draft"].string();
  for (const EngineSetting& setting : engine_settings()) {
    if (fields[setting.name].given()) setting.read(JsonSetting(fields, setting.name), choice.loading.engine);
    choice.key += fields[setting.name].json().dump() + ',';
  }
  choice.key += choice.loading.draft + '\0';
  if (!model.starts_with(CloudModel::kPrefix)) choice.home = read_home(fields["home"]);
  choice.key += choice.home.string() + '\0' + choice.model;
  options.messages = read_opening(fields);
  if (fields["images"].given())
    fail(ErrorKind::kInvalidArgument, "images is an option of one reply, not of the session");
  for (const auto& [name, value] : given.get_ref<const Json::object_t&>()) {
    if (!is_session_option(name)) options.turn_defaults[name] = value;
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
    if (is_request_option(name)) {
      body[name] = value;
    } else if (is_session_option(name)) {
      fail(ErrorKind::kInvalidArgument, "{} is an option of the session, not of one reply", name);
    } else if (!is_among(kTurnOptions, name)) {
      refuse_option(name);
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
  for (const JsonField& picture : fields["images"].list_or_empty())
    options.pictures.push_back(read_picture_option(picture));
  if (fields["thinking"].given()) request.template_variables["enable_thinking"] = fields["thinking"].boolean();
  if (fields["max_tool_rounds"].given())
    options.max_tool_rounds = static_cast<int>(fields["max_tool_rounds"].integer(1, 1000));
  return options;
}

}  // namespace coppice::sdk
