#pragma once

#include "model/family.h"
#include "store/import/importer.h"

namespace coppice {

struct PlannedModel {
  std::string config;  // The text of config.json, if there is one.
  ImportPlan plan;
  ModelOutline outline;  // With no tokenizer, template, stop ids or sampling defaults yet.
};

PlannedModel outline_model(const Source& source, ImportPlan plan, Encoding quant);
// Reads config.json alone.
PlannedModel plan_model(Source& source, Encoding quant);

// Fills in the rest of the outline from the tokenizer's files and generation_config.json.
void read_text_settings(Source& source, PlannedModel& model);

}  // namespace coppice
