#pragma once

#include <string>

namespace coppice::cli {

// All of stdin as checked text, however long it takes; empty if it is closed. Refuses more than kMaxInputBytes.
std::string read_standard_input();

// Whether stdin has bytes that nothing has read. It never waits, and uses up some of them.
bool standard_input_has_more();

}  // namespace coppice::cli
