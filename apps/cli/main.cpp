#include <algorithm>
#include <cstdlib>
#include <new>

#include "base/error.h"
#include "cli/command_line.h"
#include "cli/terminal.h"

namespace {

constexpr int kExitUsage = 2;
constexpr int kExitInterrupted = 130;  // What a shell reports for Ctrl-C.

}  // namespace

int main(int argc, char** argv) {
  using coppice::cli::note;
  const std::vector<std::string> arguments = coppice::console::start(argc, argv);
  std::vector<const char*> words(arguments.size());
  std::ranges::transform(arguments, words.begin(), [](const std::string& word) { return word.c_str(); });
  int failure = kExitUsage;
  try {
    const coppice::cli::Invocation invocation =
        coppice::cli::parse_command_line(static_cast<int>(words.size()), words.data());
    failure = EXIT_FAILURE;
    if (invocation.command != nullptr) invocation.command(invocation.options);
    return EXIT_SUCCESS;
  } catch (const coppice::Error& error) {
    if (error.kind() == coppice::ErrorKind::kCancelled) failure = kExitInterrupted;
    note(fmt::format("coppice: {}", error.what()));
  } catch (const std::bad_alloc&) {
    note("coppice: out of memory");
  } catch (const std::exception& error) {
    note(fmt::format("coppice: {}", error.what()));
  }
  return failure;
}
