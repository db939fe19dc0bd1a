#include <spawn.h>
#include <sys/wait.h>

#include <thread>

#include "api/cloud_model.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/platform.h"
#include "cli/commands.h"
#include "cli/models.h"
#include "cli/replies.h"
#include "server/router.h"

extern char** environ;

namespace coppice::cli {
namespace {

constexpr uint64_t kServerBytes = uint64_t{48} << 20;  // For requests, their threads and grammars.

// The address is on the screen in any case.
void open_in_browser(std::string url) {
  std::string opener = platform::kUrlOpener;
  const std::array<char*, 3> arguments = {opener.data(), url.data(), nullptr};
  pid_t child = 0;
  if (posix_spawnp(&child, opener.c_str(), nullptr, nullptr, arguments.data(), environ) != 0) return;
  std::thread([child] { waitpid(child, nullptr, 0); }).detach();
}

std::unique_ptr<server::ModelPool> make_pool(Options options, bool is_app) {
  options.engine.parallel = options.parallel;
  options.engine.reserved = kServerBytes;
  if (!options.model.empty() && (!is_app || options.model.starts_with(CloudModel::kPrefix))) {
    OpenedModel opened = open_model(options.model, options);
    return std::make_unique<server::ModelPool>(
        server::ServedModel{opened.installed ? opened.installed->name : options.model, std::move(opened.model)});
  }
  const LoadOptions loading = load_options(options.engine, options.draft);
  if (options.model.empty()) return std::make_unique<server::ModelPool>(loading, "");
  const InstalledModel model = resolve_model(options.model);
  fetch_drafter(model, loading);  // The pool never pulls.
  return std::make_unique<server::ModelPool>(loading, model.name);
}

void serve(const Options& options, bool is_app) {
  server::Listener listener(options.host, options.port, options.idle_seconds);
  server::Guard guard{options.allowed_hosts, !listener.is_loopback(), options.allowed_origins, options.api_key};
  guard.hosts.push_back(options.host);
  if (guard.api_key.empty()) guard.api_key = environment_variable("COPPICE_API_KEY");
  if (!listener.is_loopback() && guard.api_key.empty()) {
    note(
        fmt::format("warning: listening on {} without --api-key: anyone who can reach it can use it and read its chats",
                    options.host));
  }
  const auto pool = make_pool(options, is_app);
  server::Service service{*pool, [&](ChatRequest& request) { fill_from_flags(request, options); }, note};
  server::Router router(service, std::move(guard));
  listener.run(router, [&] {
    note(fmt::format("Listening at {0}/v1, with the chat page at {0}/", listener.url()));
    if (is_app && !options.no_browser) open_in_browser(listener.url());
  });
}

}  // namespace

void serve_command(const Options& options) { serve(options, false); }
void app_command(const Options& options) { serve(options, true); }

}  // namespace coppice::cli
