#pragma once

#include <functional>

#include "format/matrix.h"
#include "store/import/importer.h"
#include "store/meter.h"
#include "store/source.h"
#include "store/staging.h"

namespace coppice {

struct InstallRequest {
  std::function<std::unique_ptr<Source>()> open_source;  // Called again if the source changes on the way.
  std::optional<Encoding> quant;  // Unset: q4, or the width of a source that is already quantised.
  bool random_weights = false;
  bool keep_if_current = false;     // Leave alone an installed model that has the source's stamp and verifies.
  std::optional<ModelInfo> target;  // The source must be a drafter that fits this model, and is paired with it.
  // If set, the source's vision tower is imported for this model, and is marked with `tower_mark` as its target.
  std::optional<ModelInfo> tower_of;
  std::string tower_mark;
  std::function<void(const ModelOutline&)> admit;  // May throw to refuse the model, before any weights are read.
};

// Imports into the staged file, continuing what it holds if that came from the same source, and publishes it.
void install(const InstallRequest& request, const Staging& staging, Meter& meter);

}  // namespace coppice
