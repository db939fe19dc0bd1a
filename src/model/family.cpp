#include "model/family.h"

#include "base/error.h"
#include "model/families/families.h"

namespace coppice {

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
    ImportPlan plan = family.plan(fields);
    plan.family = type;
    return plan;
  }
  fail(ErrorKind::kUnsupported, "{}: the architecture \"{:.60}\" is not supported (known: {})", origin, type, known);
}

std::optional<MatrixLayout> stored_layout(const TensorPlan& tensor, Encoding quant) {
  if (tensor.role == TensorRole::kNorm || tensor.role == TensorRole::kBias) return std::nullopt;
  const bool widened = tensor.role == TensorRole::kVocabulary && quant == Encoding::kQ4;
  return default_layout(tensor.rows, tensor.cols, widened ? Encoding::kQ8 : quant);
}

}  // namespace coppice
