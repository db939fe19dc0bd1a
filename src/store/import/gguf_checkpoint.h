#pragma once

#include "store/import/opened_model.h"

namespace coppice {

// `files` are one GGUF file, or all the parts of one in order. With `tower_of`, it is that model's mmproj file.
OpenedModel open_gguf_model(Source& source, const std::vector<std::string>& files, const ModelSpec* tower_of = nullptr);

}  // namespace coppice
