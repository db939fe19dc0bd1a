#include "server/keep_alive.h"

#include <algorithm>

#include "base/error.h"
#include "base/numbers.h"

namespace coppice::server {

double parse_keep_alive(std::string_view text, std::string_view origin) {
  using Unit = std::pair<std::string_view, double>;
  constexpr Unit kUnits[] = {{"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}};
  constexpr double kAsGoodAsForever = 1e9;
  constexpr std::string_view kDigits = "0123456789.";
  const bool is_negative = text.starts_with('-');
  std::string_view rest = text.substr(is_negative ? 1 : 0);
  const bool has_units = rest.find_first_not_of(kDigits) != std::string_view::npos;
  const auto take_until = [&](size_t end) {
    const std::string_view taken = rest.substr(0, end);
    rest.remove_prefix(taken.size());
    return taken;
  };
  double seconds = 0;
  do {
    const std::optional<double> count = parse_double(take_until(rest.find_first_not_of(kDigits)));
    const Unit* unit =
        std::ranges::find(kUnits, has_units ? take_until(rest.find_first_of(kDigits)) : "s", &Unit::first);
    if (!count || unit == std::end(kUnits)) {
      fail(ErrorKind::kInvalidArgument, "{} must be a time such as 90s, 10m or 1h30m, or -1 for ever, not \"{:.100}\"",
           origin, text);
    }
    seconds += *count * unit->second;
  } while (!rest.empty());
  return (is_negative && seconds > 0) || seconds >= kAsGoodAsForever ? kForever : seconds;
}

}  // namespace coppice::server
