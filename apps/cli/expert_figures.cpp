#include "cli/expert_figures.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/numbers.h"

namespace coppice::cli {
namespace {

Json expert_phase_json(const ExpertStats& stats) {
  Json json;
  json["hit_rate"] = stats.hit_rate();
  json["hits"] = stats.hits;
  json["misses"] = stats.misses;
  json["foreseen"] = stats.foreseen;
  json["on_host"] = stats.on_host;
  json["skipped"] = stats.skipped;
  json["bytes_read"] = stats.bytes_read;
  json["wait_seconds"] = stats.wait_seconds;
  json["disk_seconds"] = stats.disk_seconds;
  return json;
}

}  // namespace

void add_expert_figures(Json& json, const ExpertStats& prefill, const ExpertStats& decode) {
  const ExpertStats both = prefill + decode;
  json["disk_bytes_read"] = both.bytes_read;
  if (both.hits + both.misses == 0) return;
  json["experts"]["prefill"] = expert_phase_json(prefill);
  json["experts"]["decode"] = expert_phase_json(decode);
}

std::string expert_summary(const ExpertStats& stats) {
  if (stats.hits + stats.misses == 0) return {};
  return fmt::format("{:.0f}% of experts in memory, {} read, {:.1f} s waited", 100 * stats.hit_rate(),
                     format_size(stats.bytes_read), stats.wait_seconds);
}

}  // namespace coppice::cli
