#include "store/import/opened_model.h"

#include <algorithm>

#include "base/error.h"
#include "store/gguf_names.h"
#include "store/import/gguf_checkpoint.h"
#include "store/import/safetensors_checkpoint.h"
#include "store/import/text_settings.h"
#include "store/import/weaver_checkpoint.h"
#include "store/woven_source.h"

namespace coppice {

namespace {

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

OpenedModel completed_model(Source& source, OpenedModel opened) {
  if (opened.checkpoint.lacks_head) tie_head(opened);
  if (const auto& fault = opened.checkpoint.drafter_fault) drop_drafter(opened, *fault);
  if (opened.model.plan.drafter && opened.model.plan.drafter->is_dflash()) add_weaver_if_there(source, opened);
  return opened;
}

}  // namespace

std::optional<OpenedModel> open_gguf_if_chosen(Source& source) {
  if (source.variant().empty() && has_safetensors(source)) return std::nullopt;
  const auto files = choose_gguf_files(source);
  if (!files.empty()) return completed_model(source, open_gguf_model(source, files));
  if (std::ranges::any_of(source.list(), is_weaver_file)) {
    fail(ErrorKind::kNotFound, "{} has a Weaver without its DFlash: add that one's config.json and model.safetensors",
         source.name());
  }
  return std::nullopt;
}

OpenedModel open_safetensors_model(Source& source, PlannedModel model) {
  Checkpoint checkpoint = open_safetensors_checkpoint(source, model.plan, model.config);
  if (!model.plan.is_drafter) read_text_settings(source, model);
  return completed_model(source, {std::move(model), std::move(checkpoint)});
}

}  // namespace coppice
