#include "cli/numbers.h"

#include <charconv>
#include <cmath>
#include <cstdlib>

#include "base/error.h"

namespace coppice::cli {
namespace {

template <class Integer>
Integer parse_whole(const std::string& text, const char* option, Integer low, Integer high) {
  Integer value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < low || value > high) {
    fail(ErrorKind::kInvalidArgument, "{} must be a whole number from {} to {}, not \"{}\"", option, low, high, text);
  }
  return value;
}

}  // namespace

uint64_t parse_integer(const std::string& text, const char* option, uint64_t low, uint64_t high) {
  return parse_whole(text, option, low, high);
}

int parse_int(const std::string& text, const char* option, int low, int high) {
  return parse_whole(text, option, low, high);
}

float parse_real(const std::string& text, const char* option, float low, float high) {
  char* end = nullptr;
  const float value = std::strtof(text.c_str(), &end);
  if (text.empty() || *end != '\0' || !(value >= low && value <= high)) {
    fail(ErrorKind::kInvalidArgument, "{} must be a number from {} to {}, not \"{}\"", option, low, high, text);
  }
  return value;
}

}  // namespace coppice::cli
