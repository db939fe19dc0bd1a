#pragma once

#include "store/import/metadata.h"
#include "text/tokenizer.h"

namespace coppice {

// Fills in the rest of the outline from the tokenizer's files and generation_config.json.
void read_text_settings(Source& source, PlannedModel& model);
// The same from tokenizer.json and the config.json that lalamo writes.
void read_lalamo_text_settings(Source& source, PlannedModel& model);

// The last step of that, for an importer that finds the template, special tokens and stop ids elsewhere. It records the
// family's conventions, and adds the stop ids that they, eos_token and the template imply.
void complete_text_settings(const TextConventions& family, const Tokenizer& tokenizer, ModelInfo& info);

}  // namespace coppice
