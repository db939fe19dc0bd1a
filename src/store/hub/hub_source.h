#pragma once

#include "store/source.h"

namespace coppice {

// A repo on the hub that the environment names, pinned to the commit that `revision` names now.
// `location` is "owner/repo" or "owner/repo:variant". Files that are in Hugging Face's cache are read from there.
std::unique_ptr<Source> open_hub_source(const std::string& location, const std::string& revision, Heartbeat heartbeat);

}  // namespace coppice
