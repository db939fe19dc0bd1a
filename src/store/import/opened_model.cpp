#include "store/import/opened_model.h"

#include "store/gguf_names.h"
#include "store/import/gguf_checkpoint.h"
#include "store/import/safetensors_checkpoint.h"
#include "store/import/text_settings.h"

namespace coppice {

OpenedModel open_model(Source& source) {
  if (!source.variant().empty() || !has_safetensors(source)) {
    if (const auto files = choose_gguf_files(source); !files.empty()) return open_gguf_model(source, files);
  }
  PlannedModel model = plan_model(source, Encoding::kQ4);
  Checkpoint checkpoint = open_safetensors_checkpoint(source, model.plan, model.config);
  read_text_settings(source, model);
  return {std::move(model), std::move(checkpoint)};
}

}  // namespace coppice
