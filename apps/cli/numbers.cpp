#include "cli/numbers.h"

#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "base/error.h"

namespace coppice::cli {

uint64_t parse_integer(const std::string& text, const char* option, uint64_t low, uint64_t high) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < low || value > high) {
    fail(ErrorKind::kInvalidArgument, "{} must be a whole number from {} to {}, not \"{}\"", option, low, high, text);
  }
  return value;
}

float parse_real(const std::string& text, const char* option, float low, float high) {
  char* end = nullptr;
  const float value = std::strtof(text.c_str(), &end);
  if (text.empty() || *end != '\0' || !(value >= low && value <= high)) {
    fail(ErrorKind::kInvalidArgument, "{} must be a number from {} to {}, not \"{}\"", option, low, high, text);
  }
  return value;
}

uint64_t parse_size(const std::string& text, const char* option) {
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  std::string unit;
  for (; *end != '\0'; ++end) {
    if (*end != ' ') unit += static_cast<char>(std::toupper(static_cast<unsigned char>(*end)));
  }
  double bytes = number;
  for (const std::string prefix : {"", "K", "M", "G", "T"}) {
    const bool named = unit == prefix || unit == prefix + "B" || unit == prefix + "IB";
    if (named && bytes >= 1 && bytes < 0x1p63) return static_cast<uint64_t>(bytes);
    bytes *= 1024;
  }
  fail(ErrorKind::kInvalidArgument, "{} must be a size such as 800M or 2G, not \"{}\"", option, text);
}

}  // namespace coppice::cli
