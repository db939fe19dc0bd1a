#pragma once

#include <cstdint>
#include <string>

#include "api/sizes.h"
#include "base/numbers.h"

namespace coppice::cli {

// These throw kInvalidArgument, naming `option`, unless the whole text is a value in range.
uint64_t parse_integer(const std::string& text, const char* option, uint64_t low, uint64_t high);
int parse_int(const std::string& text, const char* option, int low, int high);
float parse_real(const std::string& text, const char* option, float low, float high);

// Zero if there is nothing to divide by, as for a reply of one token.
inline double ratio(double amount, double per) { return per > 0 ? amount / per : 0; }

}  // namespace coppice::cli
