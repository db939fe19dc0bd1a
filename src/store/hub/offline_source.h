#pragma once

#include "store/source.h"

namespace coppice {

// Whether HF_HUB_OFFLINE forbids requests to the hub.
bool is_hub_offline();

// As open_hub_source, but of only those files that are in Hugging Face's cache.
std::unique_ptr<Source> open_offline_source(const std::string& location, const std::string& revision,
                                            Heartbeat heartbeat);

}  // namespace coppice
