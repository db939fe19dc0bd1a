#pragma once

#include "model/families/gguf_config.h"
#include "model/families/names.h"

// What Gemma 4 shares with its assistant.
namespace coppice {

// As if every layer had its own keys and values.
ModelSpec read_gemma4_layers(const Config& config);
void copy_gemma4_settings(GgufConfig& gguf);

NameRules gemma4_names();
NameRules gemma4_gguf_names();

}  // namespace coppice
