#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/models.h"
#include "cli/numbers.h"
#include "cli/terminal.h"

namespace coppice::cli {
namespace {

Json unusable_json(const std::vector<UnusableModel>& models) {
  Json list = Json::array();
  for (const UnusableModel& model : models) {
    list.push_back({{"model", model.name}, {"bytes", model.bytes}, {"reason", model.reason}});
  }
  return list;
}

Json listing_json(const StoreListing& listing) {
  Json json;
  json["models"] = Json::array();
  json["drafters"] = Json::array();
  for (const InstalledModel& model : listing.models_and_drafters()) {
    Json& entry = json[model.info.is_drafter ? "drafters" : "models"].emplace_back(model_json(model));
    entry["bytes"] = model.bytes;
    if (!model.info.is_drafter) entry["kind"] = model.info.kind();
    entry["source"] = model.info.source;
  }
  json["damaged"] = unusable_json(listing.damaged);
  json["unfinished"] = unusable_json(listing.unfinished);
  return json;
}

void print_model_table(const std::vector<InstalledModel>& models) {
  size_t width = 4;
  for (const InstalledModel& model : models) width = std::max(width, model.name.size());
  const auto print_row = [&](std::string_view name, std::string_view quant, std::string_view size,
                             std::string_view source) {
    print(fmt::format("{:<{}}  {:<5}  {:>10}  {}\n", name, width, quant, size, source));
  };
  print_row("NAME", "QUANT", "SIZE", "SOURCE");
  for (const InstalledModel& model : models) {
    print_row(model.name, to_string(model.info.quant), format_size(model.bytes),
              model.info.source + (model.info.is_drafter ? " (drafter)" : "") +
                  (model.info.embedder ? fmt::format(" ({})", model.info.kind()) : "") +
                  (model.info.random_weights ? " (random weights)" : ""));
  }
}

}  // namespace

void list_command(const Options& options) {
  const Store store;
  const StoreListing listing = store.list();
  if (options.json) return print_json(listing_json(listing));

  if (listing.models.empty() && listing.drafters.empty()) {
    note(fmt::format("No models in {}. See `coppice catalogue`, or try: coppice pull {}", store.home().string(),
                     kStarterModel));
  } else {
    print_model_table(listing.models_and_drafters());
  }
  // On stderr, so that scripts never take these for models.
  for (const UnusableModel& model : listing.damaged) {
    note(fmt::format("{} is damaged; pull it again or rm it: {}", model.name, model.reason));
  }
  for (const UnusableModel& model : listing.unfinished) {
    note(fmt::format("{} is an unfinished pull of {}; pull it again to resume, or rm it", model.name,
                     format_size(model.bytes)));
  }
}

}  // namespace coppice::cli
