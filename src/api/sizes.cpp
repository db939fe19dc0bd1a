#include "api/sizes.h"

#include <algorithm>
#include <locale>
#include <sstream>

#include "base/error.h"

namespace coppice {

uint64_t parse_size(const std::string& text, const char* option) {
  const std::locale& plain = std::locale::classic();  // The program around the library may have chosen another.
  const size_t end = std::min(text.find_first_not_of(" +.0123456789eE"), text.size());
  std::istringstream number(text.substr(0, end));
  number.imbue(plain);
  double bytes = 0;
  const bool is_number = number >> bytes && (number >> std::ws).eof();
  std::string unit;
  for (const char c : text.substr(end)) {
    if (c != ' ') unit += std::toupper(c, plain);
  }
  for (const std::string prefix : {"", "K", "M", "G", "T"}) {
    const bool named = unit == prefix || unit == prefix + "B" || unit == prefix + "IB";
    if (is_number && named && bytes >= 1 && bytes < 0x1p63) return static_cast<uint64_t>(bytes);
    bytes *= 1024;
  }
  fail(ErrorKind::kInvalidArgument, "{} must be a size such as 800M or 2G, not \"{}\"", option, text);
}

}  // namespace coppice
