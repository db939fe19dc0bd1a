#include "server/app/page_files.h"

#include <algorithm>

namespace coppice::server {
namespace {

using namespace std::string_view_literals;

constexpr std::pair<std::string_view, std::string_view> kWebFiles[] = {
#include "server/web.inc"
};

// Whatever gets into the page, it can run no script and fetch nothing.
constexpr const char* kPagePolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; "
    "font-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

}  // namespace

Response page_file(std::string_view name) {
  const auto* file = std::ranges::find(kWebFiles, name, [](const auto& entry) { return entry.first; });
  if (file == std::end(kWebFiles)) throw HttpError(404, "the page has no such file");
  const char* type = name.ends_with(".html")    ? "text/html; charset=utf-8"
                     : name.ends_with(".css")   ? "text/css; charset=utf-8"
                     : name.ends_with(".js")    ? "text/javascript; charset=utf-8"
                     : name.ends_with(".woff2") ? "font/woff2"
                                                : "image/svg+xml";
  return {
      200,
      type,
      std::string(file->second),
      {{"Content-Security-Policy", kPagePolicy}, {"Cache-Control", "no-cache"}, {"Referrer-Policy", "no-referrer"}}};
}

}  // namespace coppice::server
