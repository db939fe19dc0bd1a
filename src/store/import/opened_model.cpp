#include "store/import/opened_model.h"

#include <algorithm>

#include "store/gguf_names.h"
#include "store/import/gguf_checkpoint.h"
#include "store/import/safetensors_checkpoint.h"
#include "store/import/text_settings.h"
#include "store/import/weaver_checkpoint.h"

namespace coppice {

namespace {

OpenedModel open_weights(Source& source) {
  if (!source.variant().empty() || !has_safetensors(source)) {
    if (const auto files = choose_gguf_files(source); !files.empty()) return open_gguf_model(source, files);
  }
  PlannedModel model = plan_model(source, Encoding::kQ4);
  Checkpoint checkpoint = open_safetensors_checkpoint(source, model.plan, model.config);
  if (!model.plan.is_drafter) read_text_settings(source, model);
  return {std::move(model), std::move(checkpoint)};
}

void drop_drafter(OpenedModel& opened, const std::string& fault) {
  auto& [config, plan, outline] = opened.model;
  std::erase_if(plan.tensors, [](const TensorPlan& tensor) { return tensor.is_drafters(); });
  outline.tensors.resize(plan.tensors.size());
  opened.checkpoint.tensors.resize(plan.tensors.size());
  plan.drafter.reset();
  outline.info.drafter.reset();
  if (!fault.empty()) outline.info.import_note = "its MTP head was left out: " + fault;
}

void tie_head(OpenedModel& opened) {
  auto& [config, plan, outline] = opened.model;
  const auto head = std::ranges::find(plan.tensors, "head", &TensorPlan::name) - plan.tensors.begin();
  plan.tensors.erase(plan.tensors.begin() + head);
  outline.tensors.erase(outline.tensors.begin() + head);
  opened.checkpoint.tensors.erase(opened.checkpoint.tensors.begin() + head);
  plan.spec.tied_head = outline.info.spec.tied_head = true;
}

}  // namespace

OpenedModel open_model(Source& source) {
  OpenedModel opened = open_weights(source);
  if (opened.checkpoint.lacks_head) tie_head(opened);
  if (const auto& fault = opened.checkpoint.drafter_fault) drop_drafter(opened, *fault);
  if (opened.model.plan.drafter && opened.model.plan.drafter->is_dflash()) add_weaver_if_there(source, opened);
  return opened;
}

}  // namespace coppice
