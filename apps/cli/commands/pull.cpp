#include <fmt/core.h>

#include "cli/commands.h"
#include "cli/models.h"
#include "cli/numbers.h"
#include "cli/progress_line.h"
#include "cli/terminal.h"

namespace coppice::cli {

void pull_command(const Options& options) {
  const InstalledModel model = [&] {
    ProgressLine progress("Pulling");
    return Store().pull(options.model, {options.quant, options.name, options.random_weights, progress.callback()});
  }();
  print(fmt::format("Installed {}, {}\n", model_label(model), format_size(model.bytes)));
  if (!model.info.import_note.empty()) note("note: " + model.info.import_note);
}

}  // namespace coppice::cli
