#pragma once

#include "store/source.h"

namespace coppice {

// A repo on the hub that the environment names, pinned to the commit that `revision` names now.
std::unique_ptr<Source> open_hub_source(const std::string& repo, const std::string& revision, Heartbeat heartbeat);

}  // namespace coppice
