#include "base/error.h"
#include "cli/commands.h"
#include "cli/numbers.h"
#include "cli/serve_options.h"
#include "cli/settings.h"
#include "cli/terminal.h"
#include "store/hub/http.h"
#include "text/json_field.h"

namespace coppice::cli {
namespace {

// A server that listens on all addresses is asked on loopback.
std::string server_url(const Options& options) {
  const std::string host = options.host == "0.0.0.0" ? "127.0.0.1" : options.host == "::" ? "::1" : options.host;
  return fmt::format("http://{}:{}", host.find(':') == std::string::npos ? host : "[" + host + "]", options.port);
}

Json fetch_loaded_models(const Options& options) {
  constexpr size_t kMostBytes = 1 << 20;
  const std::string url = server_url(options);
  HttpClient client;
  HttpTransfer transfer(client,
                        {.url = url + "/api/ps", .bearer_token = api_key_in_force(options), .skips_proxy = true});
  while (!transfer.finished() && transfer.body().size() <= kMostBytes) client.advance(std::chrono::milliseconds(100));
  if (!transfer.failure().empty())
    fail(ErrorKind::kNetwork, "no server answers at {}; start one, or give its --port: {}", url, transfer.failure());
  if (transfer.status() == 401)
    fail(ErrorKind::kNetwork, "the server at {} wants its key in --api-key or $COPPICE_API_KEY", url);
  if (transfer.status() != 200)
    fail(ErrorKind::kNetwork, "the server at {} answered with status {}: {:.200}", url, transfer.status(),
         printable(transfer.body()));
  return parse_json(transfer.body(), url);
}

std::string when_unloaded(const JsonField& model) {
  const int requests = model["running"].limit(0) + model["waiting"].limit(0);
  if (requests > 0) return fmt::format("busy ({})", requests);
  if (!model["seconds_left"].given()) return "never";
  const int seconds = model["seconds_left"].limit(0);
  return seconds < 120 ? fmt::format("in {} s", seconds) : fmt::format("in {} min", std::lround(seconds / 60.0));
}

}  // namespace

void ps_command(const Options& options) {
  const Json loaded = fetch_loaded_models(with_settings(options));
  if (options.json) return print_json(loaded);
  const std::vector<JsonField> models = JsonField(loaded, "the server's answer")["models"].list();
  if (models.empty()) return note("No model is loaded.");
  size_t width = 4;
  for (const JsonField& model : models) width = std::max(width, model["name"].string().size());
  const auto print_row = [&](const auto&... cells) {
    print(fmt::format("{1:<{0}}  {2:>10}  {3:>7}  {4:<11}  {5}\n", width, cells...));
  };
  print_row("NAME", "MEMORY", "WINDOW", "UNLOADS", "DEVICE");
  for (const JsonField& model : models) {
    print_row(model["name"].string(), format_size(model["size"].integer(0, INT64_MAX)),
              model["context_length"].limit(0), when_unloaded(model), model["device"].string());
  }
}

}  // namespace coppice::cli
