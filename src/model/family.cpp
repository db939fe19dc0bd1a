#include "model/family.h"

#include <algorithm>

#include "base/error.h"
#include "model/families/families.h"

namespace coppice {

bool ImportPlan::is_unneeded(std::string_view canonical_name) const {
  return canonical_name.ends_with(".rotary_emb.inv_freq") ||
         (spec.tied_head && canonical_name.starts_with("lm_head.")) ||
         std::ranges::any_of(unneeded, [&](const std::string& start) { return canonical_name.starts_with(start); });
}

ImportPlan plan_import(const Json& config, std::string_view origin) {
  const Config fields(config, std::string(origin));
  const std::string type = fields.text("model_type");
  std::string known;
  for (const Family& family : kFamilies) {
    if (family.model_type != type) {
      known += fmt::format("{}{}", known.empty() ? "" : ", ", family.model_type);
      continue;
    }
    for (const char* key : {"quantization_config", "quantization"}) {
      if (fields.has(key)) {
        fail(ErrorKind::kUnsupported, "{}: the checkpoint is already quantised (\"{}\"); use the BF16, F16 or F32 one",
             origin, key);
      }
    }
    const FamilyModel model = family.describe(fields);
    check_spec(model.spec, origin);
    return {type, model.spec, locate_tensors(model.spec, model.names), model.unneeded};
  }
  fail(ErrorKind::kUnsupported, "{}: the architecture \"{:.60}\" is not supported (known: {})", origin, type, known);
}

std::string canonical_tensor_name(std::string_view name) {
  for (const auto& [from, to] : {std::pair<std::string_view, const char*>{"model.language_model.", "model."},
                                 {"language_model.", ""}}) {
    if (name.starts_with(from)) return to + std::string(name.substr(from.size()));
  }
  return std::string(name);
}

}  // namespace coppice
