#include "base/numbers.h"

#include <fmt/core.h>

#include <array>
#include <cerrno>
#include <charconv>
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
#ifdef __cpp_lib_to_chars
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
#else  // libc++ has it only for whole numbers.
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
#endif
}

}  // namespace coppice
