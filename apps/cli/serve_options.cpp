#include "cli/serve_options.h"

#include "base/environment.h"
#include "base/error.h"
#include "server/keep_alive.h"
#include "store/names.h"

namespace coppice::cli {

std::vector<OptionSpec> address_options(Options& options) {
  const auto store_key = [&](const std::string& text) {
    if (text.empty()) fail(ErrorKind::kInvalidArgument, "--api-key must not be empty");
    options.api_key = text;
  };
  return {
      {"--host", "HOST", "Where the server listens (default: 127.0.0.1)",
       [&](const std::string& text) { options.host = text; }},
      integer_option("--port", "Its port; 0 takes any that is free (default: 8080)", 0, 65535,
                     [&](int port) { options.port = port; }),
      {"--api-key", "KEY", "The key that it demands on all routes but /health (default: $COPPICE_API_KEY)", store_key}};
}

std::vector<OptionSpec> server_options(Options& options) {
  std::vector<OptionSpec> specs = address_options(options);
  specs.insert(
      specs.end(),
      {list_option("--allow-host", "NAME", "Also answer to this host name; may be repeated", options.allowed_hosts),
       list_option("--allow-origin", "URL", "Let the pages of this origin call the server; may be repeated",
                   options.allowed_origins),
       integer_option("--queue", "Further requests that may wait (default: 64)", 0, 200,
                      [&](int count) { options.engine.queue = count; }),
       integer_option("--idle-timeout", "Seconds that a client may be silent (default: 60)", 1, 86400,
                      [&](int seconds) { options.idle_seconds = seconds; })});
  return specs;
}

std::vector<OptionSpec> served_model_options(Options& options) {
  return {
      engine_option("parallel", options.engine),
      {"--keep-alive", "TIME",
       "Unload a model that is idle this long; -1 is never (default: 10m, or -1 with serve MODEL)",
       [&](const std::string& text) { options.keep_alive_seconds = server::parse_keep_alive(text, "--keep-alive"); }}};
}

// llama-server takes a list. Any name reaches a server's only model, so the first is enough.
OptionSpec alias_option(Options& options) {
  return {"--alias", "NAME", "What the API calls MODEL", [&](const std::string& text) {
            options.alias = text.substr(0, text.find(','));
            if (!is_valid_model_name(options.alias)) refuse_choice("--alias", "a name that a model could have", text);
          }};
}

std::string api_key_in_force(const Options& options) {
  return options.api_key.empty() ? environment_variable("COPPICE_API_KEY") : options.api_key;
}

}  // namespace coppice::cli
