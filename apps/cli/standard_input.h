#pragma once

#include <chrono>
#include <string>

namespace coppice::cli {

// Whether a read of stdin would return within this time, with text or with its end.
bool standard_input_is_ready(std::chrono::milliseconds patience);

// All of stdin as checked text, however long it takes; empty if it is closed. Refuses more than kMaxInputBytes.
std::string read_standard_input();

// Whether stdin has bytes that nothing has read. It never waits, and uses up one of them.
bool standard_input_has_more();

}  // namespace coppice::cli
