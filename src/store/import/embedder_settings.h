#pragma once

#include <optional>

#include "model/embedder_spec.h"
#include "store/source.h"

namespace coppice {

// What the files of sentence-transformers say of a checkpoint, if it has them. Throws kUnsupported for a step that
// would change its vectors.
std::optional<EmbedderSpec> read_embedder_settings(Source& source);

}  // namespace coppice
