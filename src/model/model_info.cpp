#include "model/model_info.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace coppice {
namespace {

constexpr uint64_t kMaxInfoBytes = uint64_t{16} << 20;

// A setting that a reader must know of to run the model rightly. A file lists those that it uses under "needs".
struct InfoFeature {
  std::string_view name;
  bool (*is_used)(const ModelInfo&);
};

template <auto Setting>
bool any_attention_has(const ModelInfo& info) {
  return std::ranges::any_of(info.spec.layers, [](const LayerSpec& layer) {
    const auto* attention = std::get_if<AttentionSpec>(&layer.mixer);
    return attention != nullptr && attention->*Setting != 0;
  });
}

bool has_expert_biases(const ModelInfo& info) {
  return std::ranges::any_of(info.spec.layers, [](const LayerSpec& layer) { return layer.routed.bias; });
}

bool has_weaver_positions(const ModelInfo& info) {
  return info.drafter && info.drafter->weaver && info.drafter->weaver->learned_positions;
}

constexpr std::array kFeatures = {
    InfoFeature{"rope_scales", [](const ModelInfo& info) { return !info.spec.rope_scales.empty(); }},
    InfoFeature{"query_growth", any_attention_has<&AttentionSpec::query_growth>},
    InfoFeature{"cross_attention", any_attention_has<&AttentionSpec::cross>},
    InfoFeature{"attention_sinks", any_attention_has<&AttentionSpec::sinks>},
    InfoFeature{"expert_biases", has_expert_biases},
    InfoFeature{"clamped_swiglu",
                [](const ModelInfo& info) { return info.spec.activation == Activation::kClampedSwiglu; }},
    InfoFeature{"linked_layers", [](const ModelInfo& info) { return info.spec.has_linked_layers(); }},
    InfoFeature{"matrix_signs", [](const ModelInfo& info) { return info.has_signs; }},
    InfoFeature{"weaver_positions", has_weaver_positions},
    InfoFeature{"embedder", [](const ModelInfo& info) { return info.embedder.has_value(); }},
    InfoFeature{"tower", [](const ModelInfo& info) { return info.tower.has_value(); }},
    InfoFeature{"suppressed_ids", [](const ModelInfo& info) { return !info.suppressed_ids.empty(); }},
};

// Release 0.1 does not look at "needs", so a file with any keeps its spec where that release cannot find it.
const char* spec_key(const Json& info) { return info.contains("needs") ? "extended_spec" : "spec"; }

void check_needs(const Json& info, std::string_view origin) {
  for (const std::string& need : info.value("needs", std::vector<std::string>())) {
    if (std::ranges::count(kFeatures, need, &InfoFeature::name) > 0) continue;
    fail(ErrorKind::kUnsupported, "{}: the model uses \"{:.40}\", which needs a newer Coppice", origin, need);
  }
}

// Checks the range before narrowing, which nlohmann's conversions do not.
template <class Number>
Number info_number(const Json& value, double low, double high, std::string_view name, std::string_view origin) {
  const bool right_type = std::is_integral_v<Number> ? value.is_number_integer() : value.is_number();
  if (!right_type || value.get<double>() < low || value.get<double>() > high) {
    fail(ErrorKind::kCorrupt, "{}: {} is not a number from {} to {}", origin, name, low, high);
  }
  return value.get<Number>();
}

SamplingOptions sampling_from_json(const Json& json, std::string_view origin) {
  SamplingOptions sampling;
  const auto read = [&]<class Number>(const SamplingField& field, std::optional<Number>& setting) {
    if (json.contains(field.name)) setting = info_number<Number>(json[field.name], -1e9, 1e9, field.name, origin);
  };
  visit_sampling_fields(read, sampling);
  return sampling;
}

TextConventions conventions_from_json(const Json& json, std::string_view origin) {
  return {sampling_from_json(json.at("plain"), origin), sampling_from_json(json.at("thinking"), origin),
          json.at("stop_tokens"), json.at("thought_open"), json.at("thought_close")};
}

Json conventions_to_json(const TextConventions& conventions) {
  return {{"plain", sampling_to_json(conventions.plain)},
          {"thinking", sampling_to_json(conventions.thinking)},
          {"stop_tokens", conventions.stop_tokens},
          {"thought_open", conventions.thought_open},
          {"thought_close", conventions.thought_close}};
}

ModelInfo info_from_json(const Json& json, std::string_view origin) {
  ModelInfo info;
  check_needs(json, origin);
  info.spec = spec_from_json(json.at(spec_key(json)), origin);
  json.at("family").get_to(info.family);
  json.at("source").get_to(info.source);
  json.at("revision").get_to(info.revision);
  json.at("random_weights").get_to(info.random_weights);
  info.has_signs = std::ranges::count(json.value("needs", std::vector<std::string>()), "matrix_signs") > 0;
  info.import_note = json.value("import_note", "");
  json.at("chat_template").get_to(info.chat_template);
  json.at("special_tokens").get_to(info.special_tokens);
  const std::string quant = json.at("quant").get<std::string>();
  if (!parse_encoding(quant)) fail(ErrorKind::kUnsupported, "{}: unknown quant \"{:.40}\"", origin, quant);
  info.quant = *parse_encoding(quant);
  for (const Json& id : json.at("stop_ids")) {
    info.stop_ids.push_back(info_number<TokenId>(id, 0, info.spec.vocab - 1, "a stop id", origin));
  }
  for (const Json& id : json.value("suppressed_ids", Json::array())) {
    info.suppressed_ids.push_back(info_number<TokenId>(id, 0, info.spec.vocab - 1, "a suppressed id", origin));
  }
  info.sampling = sampling_from_json(json.at("sampling"), origin);
  if (json.contains("conventions")) info.conventions = conventions_from_json(json["conventions"], origin);
  if (json.contains("calibration_tokens")) {
    info.calibration_tokens = info_number<int>(json["calibration_tokens"], 0, 1e9, "calibration_tokens", origin);
  }
  if (json.contains("drafter")) info.drafter = drafter_spec_from_json(json["drafter"], origin);
  info.is_drafter = info.drafter && json.contains("target");
  if (json.contains("embedder")) info.embedder = embedder_spec_from_json(json["embedder"], origin);
  if (json.contains("tower")) info.tower = tower_spec_from_json(json["tower"], info.spec, origin);
  if (info.is_drafter || info.tower) json.at("target").get_to(info.target);
  if (info.spec.is_encoder && !info.tower && (!info.embedder || info.spec.layers.empty()))
    fail(ErrorKind::kCorrupt, "{}: the encoder is neither a vision tower nor an embedder", origin);
  if (!info.is_drafter && (info.spec.has_cross_attention() || (info.drafter && info.drafter->assistant))) {
    fail(ErrorKind::kCorrupt, "{}: only a drafter in a file of its own can have cross-attention", origin);
  }
  return info;
}

}  // namespace

void check_drafter_fits(const ModelInfo& drafter, const ModelInfo& target) {
  const auto require_same = [&](const char* what, int64_t expected, int64_t found) {
    if (expected == found) return;
    fail(ErrorKind::kInvalidArgument, "{} cannot draft for {}: it was made for a {} of {}, not {}", drafter.source,
         target.source, what, expected, found);
  };
  const DrafterSpec& spec = drafter.drafter.value();
  require_same("width", spec.target_width(), target.spec.width);
  require_same("vocabulary", spec.stack.vocab, target.spec.vocab);
  if (spec.is_dflash()) require_same("layer count", spec.target_layers, std::ssize(target.spec.layers));
  try {
    if (spec.assistant) assistant_sources(spec.stack, target.spec);
  } catch (const Error& error) {
    fail(error.kind(), "{} cannot draft for {}: {}", drafter.source, target.source, error.what());
  }
  if (drafter.target.empty() || drafter.target == target.source) return;
  fail(ErrorKind::kInvalidArgument,
       "{} cannot draft for {}: it was made for {:.300}. If those are the same model, pull the drafter with --target",
       drafter.source, target.source, drafter.target);
}

// Gemma's instruction-tuned tokenizers leave it to the chat template, and without it the model writes nonsense.
std::string_view required_start_token(const ModelInfo& info) { return info.family.starts_with("gemma") ? "<bos>" : ""; }

Json sampling_to_json(const SamplingOptions& sampling) {
  Json json = Json::object();
  const auto write = [&](const SamplingField& field, const auto& setting) {
    // By way of text, so that 0.7F is not widened to 0.699999988.
    if (setting) json[field.name] = parse_json(fmt::format("{}", *setting), field.name);
  };
  visit_sampling_fields(write, sampling);
  return json;
}

std::string serialize_model_info(const ModelInfo& info) {
  Json json;
  json["family"] = info.family;
  json["source"] = info.source;
  json["revision"] = info.revision;
  json["quant"] = to_string(info.quant);
  json["random_weights"] = info.random_weights;
  json["import_note"] = info.import_note;
  json["chat_template"] = info.chat_template;
  json["special_tokens"] = info.special_tokens;
  json["stop_ids"] = info.stop_ids;
  json["sampling"] = sampling_to_json(info.sampling);
  json["conventions"] = conventions_to_json(info.conventions);
  json["calibration_tokens"] = info.calibration_tokens;
  if (!info.suppressed_ids.empty()) json["suppressed_ids"] = info.suppressed_ids;
  for (const InfoFeature& feature : kFeatures) {
    if (feature.is_used(info)) json["needs"].push_back(feature.name);
  }
  json[spec_key(json)] = spec_to_json(info.spec);
  if (info.drafter) json["drafter"] = spec_to_json(*info.drafter);
  if (info.embedder) json["embedder"] = spec_to_json(*info.embedder);
  if (info.tower) json["tower"] = spec_to_json(*info.tower);
  if (info.is_drafter || info.tower) json["target"] = info.target;
  try {
    return json.dump();
  } catch (const Json::type_error&) {
    fail(ErrorKind::kInvalidArgument, "{}: the path or the chat template is not UTF-8 text", info.source);
  }
}

ModelInfo read_model_info(const PackedFile& file) {
  const std::string origin = file.file().path().string();
  if (file.entry(kInfoEntry).size > kMaxInfoBytes) {
    fail(ErrorKind::kCorrupt, "{}: the model's description is over {} bytes", origin, kMaxInfoBytes);
  }
  try {
    return info_from_json(parse_json(file.read(kInfoEntry), origin), origin);
  } catch (const Json::exception& error) {
    fail(ErrorKind::kCorrupt, "{}: the model's description is malformed: {:.200}", origin, error.what());
  }
}

}  // namespace coppice
