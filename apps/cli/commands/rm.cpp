#include <fmt/core.h>

#include "cli/commands.h"
#include "cli/numbers.h"
#include "cli/terminal.h"
#include "store/store.h"

namespace coppice::cli {

void rm_command(const Options& options) {
  const uint64_t freed = Store().remove(options.model);
  print(fmt::format("Removed {}, freeing {}\n", options.model, format_size(freed)));
}

}  // namespace coppice::cli
