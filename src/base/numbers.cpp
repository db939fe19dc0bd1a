#include "base/numbers.h"

#include <fmt/core.h>

#include <array>
#include <cerrno>
#include <clocale>
#include <cmath>
#include <cstdlib>

#ifdef __APPLE__
#include <xlocale.h>
#endif

namespace coppice {

std::string format_size(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024 && unit + 1 < kUnits.size(); ++unit) value /= 1024;
  return fmt::format("{:.{}f} {}", value, value < 10 ? 2 : 1, kUnits[unit]);
}

std::optional<double> parse_double(std::string_view text) {
  static const locale_t plain = ::newlocale(LC_ALL_MASK, "C", nullptr);
  if (text.empty() || text[0] == '+' || text.find_first_of("xX \t\n\v\f\r") != std::string_view::npos)
    return std::nullopt;
  const std::string terminated(text);
  char* end = nullptr;
  errno = 0;
  const double value = ::strtod_l(terminated.c_str(), &end, plain);
  if (end != terminated.c_str() + text.size() || (errno == ERANGE && (value == 0 || std::isinf(value))))
    return std::nullopt;
  return value;
}

}  // namespace coppice
