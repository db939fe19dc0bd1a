#pragma once

#include "store/import/opened_model.h"

namespace coppice {

// `files` are one GGUF file, or all the parts of one in order.
OpenedModel open_gguf_model(Source& source, const std::vector<std::string>& files);

}  // namespace coppice
