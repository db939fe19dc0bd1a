#include "api/cloud_model.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/platform.h"
#include "cli/commands.h"
#include "cli/models.h"
#include "cli/replies.h"
#include "plan/budget.h"
#include "server/router.h"

namespace coppice::cli {
namespace {

std::unique_ptr<server::ModelPool> make_pool(Options options, bool is_app, uint64_t for_requests) {
  using server::ModelPool;
  if (options.model.starts_with(CloudModel::kPrefix))
    return std::make_unique<ModelPool>(server::ServedModel{options.model, open_model(options.model, options).model});
  options.engine.queue = server::Listener::kMaxConnections;  // The router refuses a request before the engine would.
  options.engine.reserved = for_requests;
  const LoadOptions loading = load_options(options.engine, options.draft);
  if (options.model.empty()) return std::make_unique<ModelPool>(loading, "");
  const InstalledModel model = resolve_model(options.model);
  if (!is_app) return std::make_unique<ModelPool>(loading, model);
  fetch_drafter(model, loading);  // The pool never pulls.
  return std::make_unique<ModelPool>(loading, model.name);
}

void serve(const Options& options, bool is_app) {
  platform::use_one_heap();
  const uint64_t share = request_share(host_budget(options.engine.memory, choose_devices(kHostDevice).host));
  const server::RequestBudget budget(share);
  server::Listener listener(options.host, options.port, options.idle_seconds, budget.bodies);
  server::Guard guard{options.allowed_hosts, !listener.is_loopback(), options.allowed_origins, options.api_key};
  guard.hosts.push_back(options.host);
  if (guard.api_key.empty()) guard.api_key = environment_variable("COPPICE_API_KEY");
  if (!listener.is_loopback() && guard.api_key.empty()) {
    note(fmt::format("warning: listening on {} without --api-key: anyone who can reach it can use it", options.host));
  }
  const auto pool = make_pool(options, is_app, share);
  server::Service service{*pool, [&](ChatRequest& request) { fill_from_flags(request, options); }, note,
                          options.engine.parallel + options.engine.queue, server::MemoryQueue(budget.work)};
  server::Router router(service, std::move(guard));
  listener.run(router, [&] {
    note(fmt::format("Listening at {0}/v1, with the chat page at {0}/", listener.url()));
    if (is_app && !options.no_browser) console::open_in_browser(listener.url());
  });
}

}  // namespace

void serve_command(const Options& options) { serve(options, false); }
void app_command(const Options& options) { serve(options, true); }

}  // namespace coppice::cli
