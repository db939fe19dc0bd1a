#include "model/family.h"

#include <algorithm>

#include "base/error.h"
#include "model/families/families.h"
#include "model/families/lalamo.h"

namespace coppice {

namespace {

bool starts_with_any(std::string_view name, const std::vector<std::string>& starts) {
  return std::ranges::any_of(starts, [&](const std::string& start) { return name.starts_with(start); });
}

template <class Families, class Name>
auto find_family(const Families& families, Name name, const std::string& wanted, std::string_view origin) {
  std::string known;
  for (const auto& family : families) {
    if (family.*name == wanted) return family;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", family.*name);
  }
  fail(ErrorKind::kUnsupported, "{}: the architecture \"{:.60}\" is not supported (known: {})", origin, wanted, known);
}

ImportPlan plan_for(std::string_view type, const FamilyModel& model, const NameScheme& scheme,
                    std::string_view origin) {
  ImportPlan plan{std::string(type), model.spec, {}, model.unneeded, model.redundant, model.conventions};
  plan.is_drafter = model.drafter && model.spec.layers.empty();
  plan.ties_missing_head = model.ties_missing_head;
  if (!plan.is_drafter) {
    check_spec(model.spec, origin);
    std::vector<TensorSpec> tensors = tensors_of(model.spec);
    plan.embedder = model.embedder;
    if (model.embedder) std::ranges::move(tensors_of(*model.embedder, model.spec.width), std::back_inserter(tensors));
    plan.tensors =
        locate_tensors(model.spec, std::move(tensors), model.names, model.scheme != nullptr ? *model.scheme : scheme);
    for (const auto& [from, to] : model.other_spellings) allow_spelling(plan.tensors, from, to);
  }
  if (!model.drafter) return plan;
  plan.drafter = model.drafter->spec;
  if (plan.is_drafter) plan.spec = model.drafter->spec.stack;
  plan.tensors.insert(plan.tensors.end(), model.drafter->tensors.begin(), model.drafter->tensors.end());
  return plan;
}

}  // namespace

bool ImportPlan::is_unneeded(std::string_view canonical_name) const {
  return starts_with_any(canonical_name, unneeded) || (!needed.empty() && !starts_with_any(canonical_name, needed));
}

bool ImportPlan::is_redundant(std::string_view canonical_name) const {
  return canonical_name.ends_with(".rotary_emb.inv_freq") ||
         (spec.tied_head && canonical_name.starts_with("lm_head.")) || starts_with_any(canonical_name, redundant);
}

bool may_be_embedder(const Json& config) {
  const Json type = config.is_object() ? config.value("model_type", Json()) : Json();
  return type == "bert" || type == "qwen3";
}

ImportPlan plan_import(const Json& config, std::string_view origin, const std::optional<EmbedderSpec>& stated) {
  if (is_lalamo_config(config)) return plan_lalamo_import(config, origin);
  const Config fields(config, std::string(origin));
  // DFlash calls itself a Qwen3 model.
  const Family family = fields.has("dflash_config") || fields.has("num_target_layers")
                            ? Family{"dflash", describe_dflash}
                            : find_family(kFamilies, &Family::model_type, fields.text("model_type"), origin);
  FamilyModel model = family.describe(fields);
  if (family.model_type == "qwen3") make_qwen3_embedder(fields, stated, model);
  if (family.model_type == "bert" && stated && !stated->reranks() && !model.embedder.value().reranks())
    model.embedder = stated;
  ImportPlan plan = plan_for(family.model_type, model, safetensors_names(), origin);
  if (plan.is_drafter) plan.target = fields.text("target_model", "");
  return plan;
}

ImportPlan plan_gguf_import(const GgufFacts& facts, const Json& settings, std::string_view origin) {
  const GgufFamily family = find_family(kGgufFamilies, &GgufFamily::architecture, facts.architecture, origin);
  GgufConfig gguf(facts, settings, family.model_type, std::string(origin));
  FamilyModel model = family.describe(gguf);
  gguf.finish(model.spec);
  model.unneeded = {"v.", "a.", "mm.", "mtp."};
  ImportPlan plan = plan_for(family.model_type, model, gguf_names(), origin);
  std::ranges::copy(gguf.draft_layers(), std::back_inserter(plan.redundant));
  for (TensorPlan& tensor : plan.tensors) {
    const std::string kind = tensor.kind.substr(0, tensor.kind.rfind(".bias"));
    if (!model.paired_rope || (kind != "mixer.query" && kind != "mixer.key")) continue;
    tensor.paired_head = std::get<AttentionSpec>(plan.spec.layers[tensor.layer].mixer).head_dim;
  }
  return plan;
}

std::string canonical_tensor_name(std::string_view name) {
  for (const auto& [from, to] : {std::pair<std::string_view, const char*>{"model.language_model.", "model."},
                                 {"language_model.", ""},
                                 {"model.text_model.", "model."}}) {
    if (name.starts_with(from)) return to + std::string(name.substr(from.size()));
  }
  return std::string(name);
}

}  // namespace coppice
