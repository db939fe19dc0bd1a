#include <fmt/core.h>

#include "calibration/samples.h"
#include "cli/commands.h"
#include "cli/models.h"
#include "cli/numbers.h"
#include "cli/progress_line.h"
#include "cli/terminal.h"
#include "cli/text_input.h"

namespace coppice::cli {

void pull_command(const Options& options) {
  const InstalledModel model = [&] {
    ProgressLine progress("Pulling");
    PullOptions pull{options.quant, options.name, options.random_weights, progress.callback()};
    pull.target = options.target;
    if (options.force) pull.memory = UINT64_MAX;
    if (options.calibrate) pull.calibration_text = built_in_calibration_text();
    if (options.calibration_file) pull.calibration_text = read_text_file(*options.calibration_file);
    return Store().pull(options.model, pull);
  }();
  print(fmt::format("Installed {}, {}\n", model_label(model), format_size(model.bytes)));
  if (!model.info.import_note.empty()) note("note: " + model.info.import_note);
}

}  // namespace coppice::cli
