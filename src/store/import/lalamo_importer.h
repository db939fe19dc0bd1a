#pragma once

#include "store/import/metadata.h"

namespace coppice {

// For a model or a drafter that was planned from lalamo's config.json. A model gains the drafter in its speculator/
// folder. Codes move unchanged unless `quant` is another width than theirs.
std::unique_ptr<Importer> make_lalamo_importer(Source& source, PlannedModel model, std::optional<Encoding> quant);

}  // namespace coppice
