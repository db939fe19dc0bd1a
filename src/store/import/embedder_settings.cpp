#include "store/import/embedder_settings.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/lower_case.h"
#include "model/families/config.h"
#include "store/import/metadata.h"

namespace coppice {
namespace {

constexpr const char* kModulesFile = "modules.json";
constexpr const char* kPromptsFile = "config_sentence_transformers.json";

Pooling read_pooling(Source& source, const std::string& folder) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-';
  };
  if (folder.empty() || !std::ranges::all_of(folder, is_plain))
    fail(ErrorKind::kCorrupt, "{}: \"{:.60}\" is no name of a folder", source.origin(kModulesFile), folder);
  const std::string file = folder + "/config.json";
  const Json fields = read_optional_json(source, file);
  if (fields.is_null()) fail(ErrorKind::kNotFound, "{} has no {}, which states its pooling", source.name(), file);
  const Config config(fields, source.origin(file));
  std::string modes = config.text("pooling_mode", "");
  for (const auto& [key, value] : fields.items()) {
    if (constexpr std::string_view kStart = "pooling_mode_"; key.starts_with(kStart) && value == true)
      modes += (modes.empty() ? "" : "+") + key.substr(kStart.size());
  }
  if (!config.flag("include_prompt", true)) modes += " without the prompt";
  if (modes == "mean" || modes == "mean_tokens") return Pooling::kMean;
  if (modes == "cls" || modes == "cls_token") return Pooling::kFirst;
  if (modes == "lasttoken") return Pooling::kLast;
  fail(ErrorKind::kUnsupported, "{}: the pooling \"{:.60}\" is not supported", config.origin(), modes);
}

void read_prompts(Source& source, EmbedderSpec& spec) {
  const Json fields = read_optional_json(source, kPromptsFile);
  if (fields.is_null()) return;
  const Config config(fields, source.origin(kPromptsFile));
  if (const std::optional<Config> prompts = config.object("prompts")) {
    for (const auto& prompt : fields["prompts"].items())
      spec.prompts[prompt.key()] = prompts->text(prompt.key().c_str(), "");
  }
  spec.default_prompt = config.text("default_prompt_name", "");
  if (!spec.prompts.contains(spec.default_prompt)) spec.default_prompt.clear();
}

}  // namespace

std::optional<EmbedderSpec> read_embedder_settings(Source& source) {
  const EmbedderSpec reranker{Pooling::kLast, Scoring::kYesOrNo};
  const Json modules = read_optional_json(source, kModulesFile);
  if (modules.is_null()) {  // Nothing else tells Qwen's first rerankers from its chat models.
    const std::string name = in_lower_case(source.name());
    const bool is_named_so =
        name.find("reranker") != std::string::npos &&
        (name.find("qwen3-reranker") != std::string::npos || name.rfind("reranker") > name.find_last_of("/\\"));
    return is_named_so ? std::optional(reranker) : std::nullopt;
  }
  if (!modules.is_array()) fail(ErrorKind::kCorrupt, "{}: expected a list of modules", source.origin(kModulesFile));
  std::optional<EmbedderSpec> spec;
  for (const Json& fields : modules) {
    const Config module(fields, source.origin(kModulesFile));
    const std::string type = module.text("type");
    if (type.ends_with(".LogitScore")) return reranker;
    if (type.ends_with(".Pooling")) {
      spec = EmbedderSpec{read_pooling(source, module.text("path"))};
    } else if (!type.ends_with(".Transformer") && !type.ends_with(".Normalize")) {
      fail(ErrorKind::kUnsupported, "{}: the module \"{:.80}\" is not supported", module.origin(), type);
    }
  }
  if (spec) read_prompts(source, *spec);
  return spec;
}

}  // namespace coppice
