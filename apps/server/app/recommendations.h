#pragma once

#include "store/catalogue_view.h"

namespace coppice::server {

// What a newcomer to this machine might install: up to two of {"model", "reason"}, the safer first.
Json recommend_models(const CatalogueView& view);

}  // namespace coppice::server
