#include "text/schema/formats.h"

#include <fmt/core.h>

namespace coppice {

std::string format_pattern(std::string_view format) {
  const std::string leap_year = R"((\d\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00))";
  const std::string date = R"(((?!0000)\d{4}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|)"
                           R"((0[13578]|1[02])-31)|)" +
                           leap_year + "-02-29)";
  const std::string clock = R"(([01]\d|2[0-3]):[0-5]\d)";
  const std::string time = clock + R"(:[0-5]\d(\.\d{1,9})?(Z|[+-])" + clock + ")";
  const std::string label = "[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?";
  const std::string word = "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string hours = R"(T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S))";
  const std::string reference = R"(([\w.~:/?#\[\]@!$&'()*+,;=-]|%[0-9A-Fa-f]{2})*)";
  const std::string ipv4 = fmt::format(R"({0}(\.{0}){{3}})", octet);

  // Eight groups, of which the last two may be an IPv4 address, or fewer around one "::".
  const std::string group = "[0-9A-Fa-f]{1,4}";
  std::string ipv6 = fmt::format("({0}:){{6}}({0}:{0}|{1})", group, ipv4);
  for (int before = 0; before < 8; ++before) {
    ipv6 += before == 0 ? "|::(" : fmt::format("|({0}:){{{1}}}:(", group, before);
    if (before < 7) ipv6 += fmt::format("|({0}:){{0,{1}}}{0}", group, 6 - before);
    if (before < 6) ipv6 += fmt::format("|({0}:){{0,{1}}}{2}", group, 5 - before, ipv4);
    ipv6 += ")";
  }

  const std::pair<std::string_view, std::string> patterns[] = {
      {"date", date},
      {"time", time},
      {"date-time", date + "T" + time},
      {"duration", R"(P((\d+D|\d+M(\d+D)?|\d+Y(\d+M(\d+D)?)?)()" + hours + ")?|" + hours + R"(|\d+W))"},
      {"email", fmt::format(R"({0}(\.{0})*@{1}(\.{1})+)", word, label)},
      {"hostname", fmt::format(R"({0}(\.{0})*)", label)},
      {"ipv4", ipv4},
      {"ipv6", ipv6},
      {"uuid", "[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}"},
      {"uri", "[A-Za-z][A-Za-z0-9+.-]*:" + reference},
      {"uri-reference", reference},
      {"json-pointer", "(/([^~/]|~[01])*)*"},
      {"relative-json-pointer", R"((0|[1-9]\d*)(#|(/([^~/]|~[01])*)*))"}};
  for (const auto& [name, pattern] : patterns) {
    if (name == format) return "^(" + pattern + ")$";
  }
  return "";
}

}  // namespace coppice
