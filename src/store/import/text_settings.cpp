#include "store/import/text_settings.h"

#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "text/chat_template.h"
#include "text/harmony.h"
#include "text/mistral_template.h"

namespace coppice {
namespace {

constexpr size_t kMaxTokenizerBytes = size_t{64} << 20;
constexpr const char* kTokenizerFile = "tokenizer.json";
constexpr const char* kTekkenFile = "tekken.json";

// A JSON object in which null means absent.
struct SettingsFile {
  SettingsFile(std::string_view text, std::string file_origin)
      : origin(std::move(file_origin)), fields(parse_json_table(text, origin)) {
    if (!fields.is_object()) fail(ErrorKind::kCorrupt, "{}: expected a JSON object", origin);
  }
  SettingsFile(Source& source, const char* optional_file)
      : SettingsFile(read_text_file(source, optional_file, kMaxSettingsBytes).value_or("{}"),
                     source.origin(optional_file)) {}

  const nlohmann::json* find(const char* key) const {
    const auto found = fields.find(key);
    return found == fields.end() || found->is_null() ? nullptr : &*found;
  }

  SettingsFile part(const char* key) const {
    return {find(key) != nullptr ? find(key)->dump() : "{}", fmt::format("{}: {}", origin, key)};
  }

  [[noreturn]] void reject(const char* key, std::string_view expected) const {
    fail(ErrorKind::kCorrupt, "{}: \"{}\" must be {}", origin, key, expected);
  }

  template <class Number>
  std::optional<Number> number(const char* key, double low, double high) const {
    const nlohmann::json* value = find(key);
    if (value == nullptr) return std::nullopt;
    if (!value->is_number() || value->get<double>() < low || value->get<double>() > high) {
      reject(key, fmt::format("a number from {} to {}", low, high));
    }
    return static_cast<Number>(value->get<double>());
  }

  std::string origin;
  nlohmann::json fields;
};

// An id outside the vocabulary can never be generated, and some configs use one to mean "none".
void add_token_ids(const SettingsFile& file, const nlohmann::json& settings, const char* key, int vocab,
                   std::vector<TokenId>& ids) {
  const auto listed = settings.find(key);
  if (listed == settings.end()) return;
  for (const nlohmann::json& id : *listed) {  // A lone value is a range of one, and null of none.
    if (!id.is_number_integer()) file.reject(key, "a token id or a list of them");
    if (id.is_number_unsigned() && id.get<uint64_t>() < static_cast<uint64_t>(vocab)) {
      ids.push_back(id.get<TokenId>());
    }
  }
}

void add_stop_ids(const SettingsFile& file, const nlohmann::json& settings, ModelInfo& info) {
  add_token_ids(file, settings, "eos_token_id", info.spec.vocab, info.stop_ids);
}

SamplingOptions read_sampling_defaults(const SettingsFile& file) {
  SamplingOptions sampling;
  sampling.temperature = file.number<float>("temperature", 0, 100);
  sampling.top_k = file.number<int>("top_k", -1, 1e9);
  if (sampling.top_k == -1) sampling.top_k = 0;  // Both mean no limit.
  sampling.top_p = file.number<float>("top_p", 0, 1);
  sampling.min_p = file.number<float>("min_p", 0, 1);
  sampling.repetition_penalty = file.number<float>("repetition_penalty", 0.01, 100);
  sampling.presence_penalty = file.number<float>("presence_penalty", -100, 100);
  sampling.frequency_penalty = file.number<float>("frequency_penalty", -100, 100);
  if (const nlohmann::json* do_sample = file.find("do_sample")) {
    if (!do_sample->is_boolean()) file.reject("do_sample", "true or false");
    if (!do_sample->get<bool>()) sampling.temperature = 0;
  }
  return sampling;
}

const std::string* string_member(const nlohmann::json& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() ? nullptr : found->get_ptr<const std::string*>();
}

// Keeps what `tokens` already has. A token is a string, or an object with its "content".
void add_special_tokens(const nlohmann::json& fields, std::map<std::string, std::string>& tokens) {
  for (const auto& field : fields.items()) {
    if (!field.key().ends_with("_token")) continue;
    const nlohmann::json& value = field.value();
    const std::string* text = value.is_string() ? value.get_ptr<const std::string*>() : string_member(value, "content");
    if (text != nullptr) tokens.emplace(field.key(), *text);
  }
}

std::map<std::string, std::string> read_special_tokens(const SettingsFile& config, const SettingsFile& token_map) {
  std::map<std::string, std::string> tokens;
  // Transformers lets the older map win unless the config is of the newer kind, which lists its added tokens.
  if (config.find("added_tokens_decoder") == nullptr) add_special_tokens(token_map.fields, tokens);
  add_special_tokens(config.fields, tokens);
  if (const nlohmann::json* extra = config.find("extra_special_tokens")) add_special_tokens(*extra, tokens);
  add_special_tokens(token_map.fields, tokens);
  return tokens;
}

std::string read_chat_template(Source& source, const SettingsFile& config) {
  if (auto text = read_text_file(source, "chat_template.jinja", kMaxSettingsBytes)) return std::move(*text);
  const nlohmann::json* given = config.find("chat_template");
  if (given == nullptr) return {};
  if (given->is_string()) return given->get<std::string>();
  std::optional<std::string> chosen;
  for (const nlohmann::json& named : *given) {
    const std::string* name = string_member(named, "name");
    const std::string* text = string_member(named, "template");
    if (name == nullptr || text == nullptr) config.reject("chat_template", "a string or a list of named templates");
    if (!chosen || *name == "default") chosen = *text;
  }
  return chosen.value_or("");
}

// Special tokens past the model's rows do occur, and are harmless until a prompt uses one.
void check_tokenizer_fits(const Tokenizer& tokenizer, int vocab, const std::string& origin) {
  for (TokenId id = vocab; id < tokenizer.size(); ++id) {
    if (tokenizer.is_special(id) || tokenizer.piece(id).empty()) continue;
    fail(ErrorKind::kCorrupt, "{} has {} tokens, but the model's vocab_size is {}", origin, tokenizer.size(), vocab);
  }
}

// The special token with which the template ends an assistant's turn. A template that is broken is reported when it is
// used, so that its model can still continue raw text.
std::optional<TokenId> end_of_turn(const ModelInfo& info, const Tokenizer& tokenizer) {
  try {
    const std::string after = ChatTemplate(info.chat_template, info.special_tokens).text_after_reply();
    for (const TokenId id : tokenizer.encode(after, false)) {
      if (tokenizer.is_special(id)) return id;
      if (tokenizer.piece(id).find_first_not_of(" \n") != std::string_view::npos) break;
    }
  } catch (const Error&) {
    return std::nullopt;
  }
  return std::nullopt;
}

// Mistral's own library needs neither a template nor names for the special tokens, so its repos may lack both.
Tokenizer read_tekken(Source& source, std::string_view text, PlannedModel& model) {
  ModelInfo& info = model.outline.info;
  auto [tokenizer, version] = Tokenizer::from_tekken(text, source.origin(kTekkenFile));
  check_tokenizer_fits(tokenizer, info.spec.vocab, source.origin(kTekkenFile));
  info.special_tokens.insert({{"bos_token", "<s>"}, {"eos_token", "</s>"}});
  const bool thinks = tokenizer.find("[/THINK]").has_value();
  if (thinks) {
    model.plan.conventions.thought_open = "[THINK]";
    model.plan.conventions.thought_close = "[/THINK]";
  }
  if (info.chat_template.empty()) info.chat_template = mistral_template(version, thinks);
  if (info.chat_template.empty()) {
    info.import_note = fmt::format("it has no chat template, and none is known for {} {:.20}", kTekkenFile, version);
  }
  return tokenizer;
}

Tokenizer read_model_tokenizer(Source& source, PlannedModel& model) {
  if (const auto text = read_text_file(source, kTokenizerFile, kMaxTokenizerBytes)) {
    Tokenizer tokenizer = Tokenizer::from_json(*text, source.origin(kTokenizerFile));
    check_tokenizer_fits(tokenizer, model.outline.info.spec.vocab, source.origin(kTokenizerFile));
    return tokenizer;
  }
  const auto text = read_text_file(source, kTekkenFile, kMaxTokenizerBytes);
  if (!text) fail(ErrorKind::kNotFound, "{} has no {}", source.name(), kTokenizerFile);
  return read_tekken(source, *text, model);
}

}  // namespace

void read_text_settings(Source& source, PlannedModel& model) {
  ModelInfo& info = model.outline.info;
  const SettingsFile tokenizer_config(source, "tokenizer_config.json");
  const SettingsFile generation(source, "generation_config.json");
  info.chat_template = read_chat_template(source, tokenizer_config);
  info.special_tokens = read_special_tokens(tokenizer_config, SettingsFile(source, "special_tokens_map.json"));
  info.sampling = read_sampling_defaults(generation);
  const Tokenizer tokenizer = read_model_tokenizer(source, model);
  model.outline.tokenizer = tokenizer.serialize();

  const SettingsFile config(model.config, source.origin(kConfigFile));
  add_stop_ids(config, config.fields, info);
  if (const nlohmann::json* text = config.find("text_config")) add_stop_ids(config, *text, info);
  add_stop_ids(generation, generation.fields, info);
  add_token_ids(generation, generation.fields, "suppress_tokens", info.spec.vocab, info.suppressed_ids);
  complete_text_settings(model.plan.conventions, tokenizer, info);
}

void read_lalamo_text_settings(Source& source, PlannedModel& model) {
  ModelInfo& info = model.outline.info;
  const SettingsFile config(model.config, source.origin(kConfigFile));
  const SettingsFile codec = config.part("token_codec_config");
  const SettingsFile generation = config.part("generation_config");
  if (const std::string* text = string_member(codec.fields, "prompt_template")) {
    if (const std::string* prompt = string_member(codec.fields, "default_system_prompt")) {
      info.chat_template = "{% if not messages or messages[0].role != 'system' %}{% set messages = [" +
                           json_text({{"role", "system"}, {"content", *prompt}}) + "] + messages %}{% endif %}";
    }
    info.chat_template += *text;
  }
  add_special_tokens(codec.fields, info.special_tokens);
  info.sampling = read_sampling_defaults(generation);
  const Tokenizer tokenizer = read_model_tokenizer(source, model);
  model.outline.tokenizer = tokenizer.serialize();
  add_token_ids(generation, generation.fields, "stop_token_ids", info.spec.vocab, info.stop_ids);
  add_token_ids(generation, generation.fields, "banned_tokens", info.spec.vocab, info.suppressed_ids);
  complete_text_settings(model.plan.conventions, tokenizer, info);
}

void complete_text_settings(const TextConventions& family, const Tokenizer& tokenizer, ModelInfo& info) {
  info.conventions = family;
  std::set<TokenId> ids(info.stop_ids.begin(), info.stop_ids.end());
  const auto add = [&](std::optional<TokenId> id) {
    if (id && *id < info.spec.vocab) ids.insert(*id);
  };
  if (info.special_tokens.contains("eos_token")) add(tokenizer.find(info.special_tokens.at("eos_token")));
  for (const std::string& token : family.stop_tokens) add(tokenizer.find(token));
  add(end_of_turn(info, tokenizer));
  // It ends an earlier turn, but in a reply it ends the thought.
  if (harmony::is_used_by(info.chat_template)) ids.erase(tokenizer.find(harmony::kEnd).value_or(-1));
  info.stop_ids.assign(ids.begin(), ids.end());
  const std::set<TokenId> suppressed(info.suppressed_ids.begin(), info.suppressed_ids.end());
  info.suppressed_ids.assign(suppressed.begin(), suppressed.lower_bound(tokenizer.size()));
}

}  // namespace coppice
