#include "api/cloud_model.h"
#include "base/error.h"
#include "base/platform.h"
#include "cli/commands.h"
#include "cli/models.h"
#include "cli/replies.h"
#include "cli/serve_options.h"
#include "cli/settings.h"
#include "plan/budget.h"
#include "server/router.h"

namespace coppice::cli {
namespace {

constexpr double kUsualKeepAliveSeconds = 600;

server::FillDefaults defaults_from(Options options) {
  return [defaults = std::move(options)](ChatRequest& request) { fill_from_flags(request, defaults); };
}

std::unique_ptr<server::ModelPool> make_pool(const Options& typed, bool is_app, uint64_t for_requests) {
  using server::ModelPool;
  if (typed.model.starts_with(CloudModel::kPrefix)) {
    OpenedModel cloud = open_model(typed.model, typed);
    const std::string name = typed.alias.empty() ? typed.model : typed.alias;
    return std::make_unique<ModelPool>(server::ServedModel{name, std::move(cloud.model), defaults_from(cloud.options)});
  }
  const bool is_open = is_app || typed.model.empty();
  const auto loading = [for_requests](Options options) {
    options.engine.queue = server::Listener::kMaxConnections;  // The router refuses a request before the engine would.
    options.engine.reserved = for_requests;
    return load_options(options.engine, options.draft);
  };
  const Options general = with_settings(typed);
  const auto settings = [=](const InstalledModel& model) {
    Options own = with_settings(typed, model);
    cap_window(own.engine, model);
    if (own.engine.memory != general.engine.memory) own.engine.memory += for_requests;  // Its limit is for it alone.
    return server::ModelSettings{loading(own), defaults_from(own),
                                 own.keep_alive_seconds.value_or(is_open ? kUsualKeepAliveSeconds : server::kForever)};
  };
  if (typed.model.empty()) return std::make_unique<ModelPool>(settings, loading(general), "");
  const InstalledModel model = resolve_model(typed.model);
  if (!is_open) return std::make_unique<ModelPool>(settings, model, typed.alias);
  fetch_drafter(model, settings(model).load);  // The pool never pulls.
  return std::make_unique<ModelPool>(settings, loading(general), model.name);
}

void serve(const Options& typed, bool is_app) {
  const Options options = with_settings(typed);
  platform::use_one_heap();
  const uint64_t share = request_share(host_budget(options.engine.memory, choose_devices(kHostDevice).host));
  const server::RequestBudget budget(share);
  server::Listener listener(options.host, options.port, options.idle_seconds, budget.bodies);
  server::Guard guard{options.allowed_hosts, !listener.is_loopback(), options.allowed_origins,
                      api_key_in_force(options)};
  guard.hosts.push_back(options.host);
  if (!listener.is_loopback() && guard.api_key.empty()) {
    note(fmt::format("warning: listening on {} without --api-key: anyone who can reach it can use it", options.host));
  }
  const auto pool = make_pool(typed, is_app, share);
  server::Service service{*pool, note, options.engine.parallel + options.engine.queue,
                          server::MemoryQueue(budget.work)};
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
