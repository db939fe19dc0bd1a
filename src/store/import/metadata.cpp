#include "store/import/metadata.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/utf16.h"
#include "store/fit.h"
#include "store/import/embedder_settings.h"

namespace coppice {

std::optional<std::string> read_text_file(Source& source, const char* file, size_t limit) {
  std::optional<std::string> text = source.read(file, limit);
  if (text && text->starts_with("version https://git-lfs")) {
    fail(ErrorKind::kCorrupt, "{} is a Git LFS pointer: run `git lfs pull` in its folder", source.origin(file));
  }
  if (text) refuse_utf16(*text, source.origin(file));
  return text;
}

std::string read_required_file(Source& source, const char* file, size_t limit) {
  std::optional<std::string> text = read_text_file(source, file, limit);
  if (!text) fail(ErrorKind::kNotFound, "{} has no {}", source.name(), file);
  return std::move(*text);
}

Json read_optional_json(Source& source, const std::string& file) {
  const std::optional<std::string> text = read_text_file(source, file.c_str(), kMaxSettingsBytes);
  return text ? parse_json(*text, source.origin(file)) : Json();
}

PlannedModel outline_model(const Source& source, ImportPlan plan, Encoding quant) {
  PlannedModel model;
  model.plan = std::move(plan);
  ModelInfo& info = model.outline.info;
  info.spec = model.plan.spec;
  info.family = model.plan.family;
  info.source = source.name();
  info.revision = source.revision();
  info.quant = quant;
  info.drafter = model.plan.drafter;
  info.is_drafter = model.plan.is_drafter;
  info.target = model.plan.target;
  info.embedder = model.plan.embedder;
  info.tower = model.plan.tower;
  for (const TensorPlan& tensor : model.plan.tensors) model.outline.tensors.push_back(entry_for(tensor, quant));
  return model;
}

void append_weaver(const ImportPlan& weaver, Encoding quant, PlannedModel& dflash) {
  dflash.outline.info.drafter = dflash.plan.drafter = weaver.drafter;
  for (const TensorPlan& tensor : weaver.tensors) {
    dflash.plan.tensors.push_back(tensor);
    dflash.outline.tensors.push_back(entry_for(tensor, quant));
  }
}

PlannedModel plan_model(Source& source, Encoding quant) {
  const std::string origin = source.origin(kConfigFile);
  std::string config = read_required_file(source, kConfigFile, kMaxSettingsBytes);
  const Json fields = parse_json(config, origin);
  const auto stated = may_be_embedder(fields) ? read_embedder_settings(source) : std::nullopt;
  PlannedModel model = outline_model(source, plan_import(fields, origin, stated), quant);
  model.config = std::move(config);
  return model;
}

}  // namespace coppice
