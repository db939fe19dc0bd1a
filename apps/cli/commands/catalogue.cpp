#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/numbers.h"
#include "base/system.h"
#include "cli/commands.h"
#include "cli/models.h"
#include "cli/terminal.h"
#include "store/catalogue_view.h"

namespace coppice::cli {
namespace {

void print_catalogue(const CatalogueView& view) {
  const auto print_row = [](const auto&... cells) {
    print(fmt::format("{:<22}  {:>10}  {:>10}  {:>10}  {:<10}  {:<6}  {}\n", cells...));
  };
  print_row("NAME", "DOWNLOAD", "DISK", "MEMORY", "FITS", "TESTED", "SOURCE");
  for (const CatalogueEntry& entry : catalogue()) {
    const auto size = [&](uint64_t bytes) { return (entry.estimated ? "~" : "") + format_size(bytes); };
    const std::string_view lacking = view.lacking(entry);
    const std::string fits = !lacking.empty()           ? fmt::format("no: {}", lacking)
                             : view.is_installed(entry) ? "installed"
                             : view.streams(entry)      ? "streamed"
                                                        : "yes";
    print_row(entry.name + (entry.is_default ? " *" : ""), size(entry.download_bytes), size(entry.size.total()),
              size(memory_needed(entry.size)), fits, entry.tested ? "yes" : "no",
              entry.download_source() + (entry.kind == "chat" ? "" : " (" + entry.kind + ")"));
  }
  note(
      fmt::format("Judged against {} of memory and {} of free disk. ~ marks an estimate, and * the size that a "
                  "family's name alone means. TESTED says whether it has been run on its real weights.",
                  format_size(view.memory), format_size(view.free_disk)));
}

}  // namespace

void catalogue_command(const Options& options) {
  const CatalogueView view(Store(), options.engine.memory != 0 ? options.engine.memory : available_memory());
  if (options.json) return print_json(view.json());
  print_catalogue(view);
}

}  // namespace coppice::cli
