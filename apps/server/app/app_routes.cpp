#include "server/app/app_routes.h"

#include "api/loading.h"
#include "base/error.h"
#include "base/system.h"
#include "server/app/chat_store.h"
#include "server/app/markdown.h"
#include "store/catalogue_view.h"

namespace coppice::server {
namespace {

constexpr std::pair<std::string_view, std::string_view> kWebFiles[] = {
#include "server/web.inc"
};

// Whatever gets into the page, it can run no script and fetch nothing.
constexpr const char* kPagePolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'";

void send_file(Service& /*service*/, Exchange& exchange, const std::string& rest) {
  const std::string name = rest.empty() ? "index.html" : rest;
  const auto* file = std::ranges::find(kWebFiles, name, [](const auto& entry) { return entry.first; });
  if (file == std::end(kWebFiles)) throw HttpError(404, "the page has no such file");
  const char* type = name.ends_with(".html")  ? "text/html; charset=utf-8"
                     : name.ends_with(".css") ? "text/css"
                     : name.ends_with(".js")  ? "text/javascript"
                                              : "image/svg+xml";
  exchange.send(
      {200,
       type,
       std::string(file->second),
       {{"Content-Security-Policy", kPagePolicy}, {"Cache-Control", "no-cache"}, {"Referrer-Policy", "no-referrer"}}});
}

void describe_models(Service& service, Exchange& exchange, const std::string& /*rest*/) {
  Json json = {{"preferred", service.models.preferred()}, {"installed", Json::array()}, {"catalogue", Json::array()}};
  for (const ModelPool::Listed& model : service.models.list()) {
    if (model.can_chat) json["installed"].push_back({{"name", model.name}, {"random_weights", model.random_weights}});
  }
  if (service.models.is_open()) json["catalogue"] = CatalogueView(Store(), service.models.memory()).json()["models"];
  exchange.send(json_response(json));
}

void report_status(Service& service, Exchange& exchange, const std::string& /*rest*/) {
  Json json = Json::object();
  for (const auto& [name, model] : service.models.loaded()) {
    const Engine* engine = model->engine();
    if (engine == nullptr) continue;
    json[name] = {{"memory_bytes", engine->memory_bytes()},
                  {"hit_rate", engine->memory_plan().streams ? Json(engine->load().hit_rate) : Json()}};
  }
  exchange.send(json_response(json));
}

// Leaving the page stops the download, and asking again resumes it.
void install_model(Service& service, Exchange& exchange, const std::string& /*rest*/) {
  if (!service.models.is_open()) throw HttpError(403, "this server was started for one model, and installs none");
  const Json body = read_body(exchange);
  const JsonField name = JsonField(body, "")["model"];
  const CatalogueEntry* entry = catalogue_entry(name.string());
  if (entry == nullptr) name.expected("a name from the catalogue");
  PullOptions options;
  options.on_progress = [&](const StoreProgress& progress) {
    exchange.send_events(
        event_text("", {{"name", progress.name}, {"done", progress.done_bytes}, {"total", progress.total_bytes}}));
    return !exchange.is_over();
  };
  try {
    const InstalledModel model = Store().resolve(entry->source, options);
    const auto resolve = [&](const std::string& drafter, std::optional<Encoding> quant) {
      options.quant = quant;
      return Store().resolve(drafter, options);
    };
    fetch_drafter(model, {.engine = {}, .resolve = resolve, .log = service.log});
    exchange.send_events(event_text("", {{"installed", model.name}}));
  } catch (const std::exception&) {
    exchange.send_events(event_text("", Failure::current().for_openai()));
    throw;
  }
}

void render_texts(Service& /*service*/, Exchange& exchange, const std::string& /*rest*/) {
  const Json body = read_body(exchange);
  exchange.send(json_response({{"html", markdown_to_html(JsonField(body, "")["text"].string())}}));
}

void list_chats(Service& /*service*/, Exchange& exchange, const std::string& /*rest*/) {
  exchange.send(json_response(ChatStore().list()));
}

void read_chat(Service& /*service*/, Exchange& exchange, const std::string& id) {
  exchange.send(json_response(ChatStore().read(id)));
}

void save_chat(Service& /*service*/, Exchange& exchange, const std::string& id) {
  exchange.send(json_response({{"revision", ChatStore().save(id, read_body(exchange))}}));
}

void remove_chat(Service& /*service*/, Exchange& exchange, const std::string& id) {
  ChatStore().remove(id);
  exchange.send(json_response(Json::object()));
}

}  // namespace

std::span<const Route> app_routes() {
  static constexpr Route kRoutes[] = {
      {"GET", "/", send_file},
      {"GET", "/app/files/*", send_file},
      {"GET", "/app/models", describe_models},
      {"GET", "/app/status", report_status},
      {"POST", "/app/install", install_model},
      {"POST", "/app/markdown", render_texts},
      {"GET", "/app/chats", list_chats},
      {"GET", "/app/chats/*", read_chat},
      {"PUT", "/app/chats/*", save_chat},
      {"DELETE", "/app/chats/*", remove_chat},
  };
  return kRoutes;
}

}  // namespace coppice::server
