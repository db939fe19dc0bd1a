#pragma once

#include <string_view>

#include "store/import/importer.h"
#include "store/staging.h"

namespace coppice {

// Throws for whatever would stop the calibration of a model with this outline, or its use in `memory` bytes, so that
// nothing is downloaded in vain.
void check_calibration(const ModelOutline& wide, std::string_view text, const Staging& staging, uint64_t memory);

// Makes a calibrated q4 model from the wider one at `wide`, and publishes it.
void install_calibrated(const std::filesystem::path& wide, std::string_view text, const Staging& staging,
                        const ProgressCallback& on_progress);

}  // namespace coppice
