#include <fmt/core.h>

#include "calibration/samples.h"
#include "cli/commands.h"
#include "cli/models.h"
#include "cli/numbers.h"
#include "cli/progress_line.h"
#include "cli/terminal.h"
#include "cli/text_input.h"
#include "store/lookup.h"
#include "store/towers.h"

namespace coppice::cli {

void pull_command(const Options& options) {
  const std::string& tower = options.engine.tower;
  const InstalledModel model = [&] {
    // A tower can be added to an installed model whose source is gone.
    const bool changes_model = options.quant || !options.name.empty() || options.calibrate ||
                               options.calibration_file || options.random_weights;
    if (tower != "off" && !changes_model && is_installed(Store().home(), options.model))
      return Store().find(options.model);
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
  if (tower == "off") return;
  const std::filesystem::path path =
      resolve_tower(model, tower == "auto" ? "" : tower, ProgressLine("Pulling").callback());
  print(fmt::format("Installed its vision tower, {}\n", format_size(file_size(path))));
}

}  // namespace coppice::cli
