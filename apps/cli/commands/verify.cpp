#include <fmt/core.h>

#include "cli/commands.h"
#include "cli/models.h"
#include "cli/progress_line.h"

namespace coppice::cli {

void verify_command(const Options& options) {
  const InstalledModel model = Store().verify(options.model, ProgressLine("Verifying").callback());
  print(fmt::format("{} is intact\n", model_label(model)));
}

}  // namespace coppice::cli
