#pragma once

#include <string>

#include "base/json.h"
#include "experts/expert_stats.h"

namespace coppice::cli {

// Adds disk_bytes_read, and under "experts" the figures of each phase if any expert was streamed.
void add_expert_figures(Json& json, const ExpertStats& prefill, const ExpertStats& decode);

// Such as "61% of experts in memory, 1.2 GiB read, 3.4 s waited"; empty if none was streamed.
std::string expert_summary(const ExpertStats& stats);

}  // namespace coppice::cli
