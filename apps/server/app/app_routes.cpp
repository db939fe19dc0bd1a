#include "server/app/app_routes.h"

#include "api/loading.h"
#include "base/error.h"
#include "base/system.h"
#include "server/app/chat_store.h"
#include "server/app/markdown.h"
#include "server/request_cost.h"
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

void send_file(const Call& call) {
  const std::string name = call.rest.empty() ? "index.html" : call.rest;
  const auto* file = std::ranges::find(kWebFiles, name, [](const auto& entry) { return entry.first; });
  if (file == std::end(kWebFiles)) throw HttpError(404, "the page has no such file");
  const char* type = name.ends_with(".html")  ? "text/html; charset=utf-8"
                     : name.ends_with(".css") ? "text/css"
                     : name.ends_with(".js")  ? "text/javascript"
                                              : "image/svg+xml";
  call.exchange.send(
      {200,
       type,
       std::string(file->second),
       {{"Content-Security-Policy", kPagePolicy}, {"Cache-Control", "no-cache"}, {"Referrer-Policy", "no-referrer"}}});
}

void describe_models(const Call& call) {
  Json json = {
      {"preferred", call.service.models.preferred()}, {"installed", Json::array()}, {"catalogue", Json::array()}};
  for (const ModelPool::Listed& model : call.service.models.list()) {
    if (model.can_chat) json["installed"].push_back({{"name", model.name}, {"random_weights", model.random_weights}});
  }
  if (call.service.models.is_open())
    json["catalogue"] = CatalogueView(Store(), call.service.models.memory()).json()["models"];
  call.exchange.send(json_response(json));
}

void report_status(const Call& call) {
  Json json = Json::object();
  for (const auto& [name, model] : call.service.models.loaded()) {
    const Engine* engine = model->engine();
    if (engine == nullptr) continue;
    json[name] = {{"memory_bytes", engine->memory_bytes()},
                  {"hit_rate", engine->memory_plan().streams ? Json(engine->load().hit_rate) : Json()}};
  }
  call.exchange.send(json_response(json));
}

const CatalogueEntry& entry_to_install(const Json& body) {
  const JsonField name = JsonField(body, "")["model"];
  const CatalogueEntry* entry = catalogue_entry(name.string());
  if (entry == nullptr) name.expected("a name from the catalogue");
  return *entry;
}

// Leaving the page stops the download, and asking again resumes it.
void install_model(const Call& call) {
  if (!call.service.models.is_open()) throw HttpError(403, "this server was started for one model, and installs none");
  const CatalogueEntry& entry = entry_to_install(call.body());
  call.exchange.drop_body();
  call.memory.give_back(call.memory.taken());  // A download takes too long for others to wait.
  PullOptions options;
  options.on_progress = [&](const StoreProgress& progress) {
    call.exchange.send_events(event_text("", {{"name", progress.name},
                                              {"done", progress.done_bytes},
                                              {"total", progress.total_bytes},
                                              {"waiting", progress.waiting}}));
    return !call.exchange.is_over();
  };
  try {
    const InstalledModel model = Store().resolve(entry.name, options);
    const auto resolve = [&](const std::string& drafter, std::optional<Encoding> quant) {
      options.quant = quant;
      return Store().resolve(drafter, options);
    };
    fetch_drafter(model, {.engine = {}, .resolve = resolve, .log = call.service.log});
    call.exchange.send_events(event_text("", {{"installed", model.name}}));
  } catch (const std::exception&) {
    call.exchange.send_events(event_text("", Failure::current().for_openai()));
    throw;
  }
}

void render_texts(const Call& call) {
  const Json body = call.body();
  const std::string& text = JsonField(body, "")["text"].string();
  call.memory.take(markdown_cost(text), "its Markdown");
  call.exchange.send(json_response({{"html", markdown_to_html(text)}}));
}

void list_chats(const Call& call) { call.exchange.send(json_response(ChatStore().list())); }

void read_chat(const Call& call) {
  const ChatStore store;
  const File file = store.open(call.rest);
  call.memory.take(file.size(), "the chat");
  std::string text(file.size(), '\0');
  file.read_at(0, std::as_writable_bytes(std::span(text)));
  const JsonCost cost = json_cost(text);
  call.memory.take(cost.parsing + cost.tree, "the chat's JSON");
  ChatStore::check(text, file.path());
  call.exchange.send({200, "application/json", std::move(text)});
}

void save_chat(const Call& call) {
  constexpr uint64_t kCopies = 2;  // The second is its text.
  call.exchange.send(json_response({{"revision", ChatStore().save(call.rest, call.body(kCopies))}}));
}

void remove_chat(const Call& call) {
  ChatStore().remove(call.rest);
  call.exchange.send(json_response(Json::object()));
}

}  // namespace

std::span<const Route> app_routes() {
  constexpr auto kChats = Route::Kind::kSavedChats;
  static constexpr Route kRoutes[] = {
      {"GET", "/", send_file},
      {"GET", "/app/files/*", send_file},
      {"GET", "/app/models", describe_models},
      {"GET", "/app/status", report_status},
      {"POST", "/app/install", install_model},
      {"POST", "/app/markdown", render_texts},
      {"GET", "/app/chats", list_chats, kChats},
      {"GET", "/app/chats/*", read_chat, kChats},
      {"PUT", "/app/chats/*", save_chat, kChats},
      {"DELETE", "/app/chats/*", remove_chat, kChats},
  };
  return kRoutes;
}

}  // namespace coppice::server
