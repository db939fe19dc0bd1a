#pragma once

#include "model/family.h"
#include "store/import/importer.h"

namespace coppice {

constexpr const char* kConfigFile = "config.json";
constexpr size_t kMaxSettingsBytes = size_t{8} << 20;

struct PlannedModel {
  std::string config;  // The text of config.json, if there is one.
  ImportPlan plan;
  ModelOutline outline;  // With no tokenizer, template, stop ids or sampling defaults yet.
};

PlannedModel outline_model(const Source& source, ImportPlan plan, Encoding quant);
// Reads config.json alone.
PlannedModel plan_model(Source& source, Encoding quant);

void append_weaver(const ImportPlan& weaver, Encoding quant, PlannedModel& dflash);

// Both refuse a Git LFS pointer, and a file of more than `limit` bytes.
std::optional<std::string> read_text_file(Source& source, const char* file, size_t limit);
std::string read_required_file(Source& source, const char* file, size_t limit);
Json read_optional_json(Source& source, const std::string& file);  // Null if it is not there.

}  // namespace coppice
