#include "cli/standard_input.h"

#include "base/console.h"
#include "base/error.h"
#include "cli/text_input.h"

namespace coppice::cli {

std::string read_standard_input() {
  std::string bytes;
  for (std::string more = console::read_input(); !more.empty(); more = console::read_input()) {
    bytes += more;
    if (bytes.size() > kMaxInputBytes) {
      fail(ErrorKind::kInvalidArgument, "standard input is larger than the limit of {} bytes", kMaxInputBytes);
    }
  }
  return checked_text(std::move(bytes), "standard input");
}

bool standard_input_has_more() { return console::input_is_ready({}) && !console::read_input().empty(); }

}  // namespace coppice::cli
