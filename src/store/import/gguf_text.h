#pragma once

#include "format/gguf.h"
#include "store/import/metadata.h"

namespace coppice {

// As read_text_settings: the tokenizer, template, special tokens, stop ids and sampling defaults, from a GGUF header.
void read_gguf_text_settings(const GgufHeader& header, PlannedModel& model);

}  // namespace coppice
