#pragma once

#include <string>
#include <string_view>

#include "base/console.h"
#include "base/json.h"

namespace coppice::cli {

using console::is_terminal;

// Replaces whatever could drive a terminal: control characters other than tab and newline, and stray bytes.
std::string printable(std::string_view text);

// Writes to stdout at once: exactly to a file or pipe, and made printable for a terminal. Throws if it cannot.
void print(std::string_view text);
void print_json(const Json& json);
// Writes a line to stderr.
void note(std::string_view line);
// Writes text to stderr as it is, faintly on a terminal unless NO_COLOR is set.
void note_faintly(std::string_view text);

// While one exists, a first Ctrl-C is only recorded, and interrupts a waiting read. A second ends the process.
class InterruptScope {
 public:
  InterruptScope() { console::record_interrupts(); }
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope() { console::stop_recording_interrupts(); }

  bool interrupted() const { return console::was_interrupted(); }
};

}  // namespace coppice::cli
