#pragma once

#include <chrono>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

// What a program with a terminal needs of the system. Text is UTF-8, and pipes and files get bytes unchanged.
namespace coppice::console {

extern const char* const kEndOfInputKeys;  // Such as "Ctrl-D".

// Sets the process up, and returns its arguments. Call it first.
std::vector<std::string> start(int argc, char** argv);

bool is_terminal(std::FILE* stream);
// To stdout or stderr, unbuffered. On failure, false with errno set.
bool write(std::FILE* stream, std::string_view text);

// Whether a read of stdin would return within this time, with text or with its end.
bool input_is_ready(std::chrono::milliseconds patience);
// Waits for some of stdin. Empty at its end, or if it is closed. Throws kIo.
std::string read_input();

// From then on a first Ctrl-C is only recorded, and interrupts a waiting read. A second ends the process.
void record_interrupts();
void stop_recording_interrupts();
bool was_interrupted();

// It may do nothing.
void open_in_browser(const std::string& url);

}  // namespace coppice::console
