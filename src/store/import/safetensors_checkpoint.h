#pragma once

#include "store/import/checkpoint.h"

namespace coppice {

bool has_safetensors(Source& source);
// The JSON at the start of a file.
std::string read_safetensors_header(SourceFile& file, std::string_view origin);

// Reads the headers of a checkpoint of floats, or of one that MLX has quantised as `config` says.
Checkpoint open_safetensors_checkpoint(Source& source, const ImportPlan& plan, std::string_view config);

}  // namespace coppice
