#include "cli/route_files.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "cli/text_input.h"

namespace coppice::cli {
namespace {

// Appends them in ascending order. False unless they are as many distinct experts as the layer takes.
bool append_experts(const Json& listed, const RoutedSpec& routed, std::vector<int>& experts) {
  if (!listed.is_array() || std::ssize(listed) != routed.active) return false;
  for (const Json& expert : listed) {
    if (!expert.is_number_unsigned() || expert.get<uint64_t>() >= static_cast<uint64_t>(routed.experts)) return false;
    experts.push_back(expert.get<int>());
  }
  const auto added = std::span(experts).last(routed.active);
  std::ranges::sort(added);
  return std::ranges::adjacent_find(added) == added.end();
}

}  // namespace

RouteOverride replay_routes(const std::string& path, const ModelSpec& spec) {
  const Json tokens = parse_json(read_text_file(path), path);
  if (!tokens.is_array() || tokens.empty()) fail(ErrorKind::kInvalidArgument, "{} is not a list of tokens", path);
  struct Replayed {
    std::vector<int> experts;
    size_t next = 0;
  };
  auto layers = std::make_shared<std::vector<Replayed>>(spec.layers.size());
  for (size_t token = 0; token < tokens.size(); ++token) {
    for (size_t layer = 0; layer < layers->size(); ++layer) {
      const RoutedSpec& routed = spec.layers[layer].routed;
      if (!tokens[token].is_array() || tokens[token].size() != layers->size() ||
          !append_experts(tokens[token][layer], routed, (*layers)[layer].experts)) {
        fail(ErrorKind::kInvalidArgument, "{}: token {} must have {} layers, and layer {} must list {} of {} experts",
             path, token, layers->size(), layer, routed.active, routed.experts);
      }
    }
  }
  return [layers](int layer, std::span<Route> routes) {
    auto& [experts, next] = (*layers)[layer];
    for (Route& route : routes) route.expert = experts[next++ % experts.size()];
  };
}

RouteOverride record_routes(const ModelSpec& spec, Json& tokens) {
  tokens = Json::array();
  return [&tokens, layers = spec.layers.size()](int layer, std::span<Route> routes) {
    if (tokens.empty() || !tokens.back()[layer].empty()) tokens.push_back(std::vector<std::vector<int>>(layers));
    for (const Route& route : routes) tokens.back()[layer].push_back(route.expert);
  };
}

}  // namespace coppice::cli
