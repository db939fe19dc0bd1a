#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/numbers.h"
#include "base/system.h"
#include "cli/commands.h"
#include "cli/models.h"
#include "cli/terminal.h"

namespace coppice::cli {
namespace {

struct CatalogueView {
  uint64_t memory;
  uint64_t free_disk;
  std::vector<InstalledModel> models;

  bool is_installed(const CatalogueEntry& entry) const {
    return std::ranges::any_of(models, [&](const InstalledModel& model) {
      return model.info.source == entry.source && !model.info.random_weights;
    });
  }

  bool streams(const CatalogueEntry& entry) const {
    return lacking(entry).empty() && memory_needed(entry.size) + entry.size.experts > memory;
  }

  // Empty if it fits.
  std::string_view lacking(const CatalogueEntry& entry) const {
    if (memory_needed(entry.size) > memory) return "memory";
    return entry.size.total() > free_disk && !is_installed(entry) ? "disk" : "";
  }
};

Json catalogue_json(const CatalogueView& view) {
  Json models = Json::array();
  for (const CatalogueEntry& entry : catalogue()) {
    Json& json = models.emplace_back();
    json["model"] = entry.name;
    json["source"] = entry.source;
    json["download_bytes"] = entry.download_bytes;
    json["bytes"] = entry.size.total();
    json["expert_bytes"] = entry.size.experts;
    json["memory_bytes"] = memory_needed(entry.size);
    json["estimated"] = entry.estimated;
    json["tested"] = entry.tested;
    if (!entry.drafter.empty()) json["draft_model"] = entry.drafter;
    json["installed"] = view.is_installed(entry);
    json["fits"] = view.lacking(entry).empty();
    json["streams"] = view.streams(entry);
    if (!view.lacking(entry).empty()) json["lacks"] = view.lacking(entry);
  }
  return {{"memory_bytes", view.memory}, {"free_disk_bytes", view.free_disk}, {"models", std::move(models)}};
}

void print_catalogue(const CatalogueView& view) {
  const auto print_row = [](const auto&... cells) {
    print(fmt::format("{:<20}  {:>10}  {:>10}  {:>10}  {:<10}  {}\n", cells...));
  };
  print_row("NAME", "DOWNLOAD", "DISK", "MEMORY", "FITS", "SOURCE");
  for (const CatalogueEntry& entry : catalogue()) {
    const auto size = [&](uint64_t bytes) { return (entry.estimated ? "~" : "") + format_size(bytes); };
    const std::string_view lacking = view.lacking(entry);
    const std::string fits = !lacking.empty()           ? fmt::format("no: {}", lacking)
                             : view.is_installed(entry) ? "installed"
                             : view.streams(entry)      ? "streamed"
                                                        : "yes";
    print_row(entry.name, size(entry.download_bytes), size(entry.size.total()), size(memory_needed(entry.size)), fits,
              entry.source);
  }
  note(fmt::format("Judged against {} of memory and {} of free disk. ~ marks an estimate.", format_size(view.memory),
                   format_size(view.free_disk)));
}

}  // namespace

void catalogue_command(const Options& options) {
  const Store store;
  const CatalogueView view{options.engine.memory != 0 ? options.engine.memory : available_memory(), store.free_bytes(),
                           store.list().models};
  if (options.json) return print_json(catalogue_json(view));
  print_catalogue(view);
}

}  // namespace coppice::cli
