#include "server/app/app_routes.h"

#include "api/chat_truncation.h"
#include "server/app/chat_search.h"
#include "server/app/chat_store.h"
#include "server/app/markdown.h"
#include "server/app/model_routes.h"
#include "server/app/page_files.h"
#include "server/generation.h"
#include "server/request_cost.h"

namespace coppice::server {
namespace {

void send_file(const Call& call) { call.exchange.send(page_file(call.rest.empty() ? "index.html" : call.rest)); }

void report_status(const Call& call) {
  Json json = Json::object();
  for (const auto& [name, model, defaults] : call.service.models.loaded()) {
    const Engine* engine = model->engine();
    if (engine == nullptr) continue;
    json[name] = {{"memory_bytes", engine->memory_bytes()},
                  {"hit_rate", engine->memory_plan().streams ? Json(engine->load().hit_rate) : Json()}};
  }
  call.exchange.send(json_response(json));
}

// Takes the request for a reply, and says how many of its oldest messages the page must leave out.
void measure_window(const Call& call) {
  auto [model, request] = prompt_to_render(call, read_chat_completion);
  const WindowUse use = drop_old_turns(request, *model);
  call.exchange.send(json_response({{"dropped", use.dropped}, {"tokens", use.prompt_tokens}, {"size", use.context}}));
}

void render_texts(const Call& call) {
  const Json body = call.body();
  const std::string& text = JsonField(body, "")["text"].string();
  call.memory.take(markdown_cost(text), "its Markdown");
  call.exchange.send(json_response({{"html", markdown_to_html(text)}}));
}

void list_chats(const Call& call) { call.exchange.send(json_response(ChatStore().list())); }

void search_chats(const Call& call) {
  constexpr uint64_t kCopies = 4;  // The parser has two of each string, which double as they grow.
  const Json body = call.body();
  const ChatSearch search(JsonField(body, "")["text"].string());
  const ChatStore store;
  call.memory.take(kCopies * store.most_bytes(), "the largest chat");
  call.exchange.send(json_response(store.list(&search)));
}

void read_chat(const Call& call) {
  const ChatStore store;
  call.memory.take(2 * store.bytes_of(call.rest), "the chat");  // Its text doubles as it grows.
  std::string text = store.read(call.rest);
  const JsonCost cost = json_cost(text);
  call.memory.take(cost.parsing + cost.tree, "the chat's JSON");
  store.parse(call.rest, text);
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
      {"GET", "/app/models", describe_page_models},
      {"DELETE", "/app/models/*", remove_model},
      {"GET", "/app/status", report_status},
      {"POST", "/app/install", install_model},
      {"PUT", "/app/uploads/*", receive_upload},
      {"DELETE", "/app/uploads/*", remove_upload},
      {"POST", "/app/window", measure_window},
      {"POST", "/app/markdown", render_texts},
      {"GET", "/app/chats", list_chats, kChats},
      {"POST", "/app/search", search_chats, kChats},
      {"GET", "/app/chats/*", read_chat, kChats},
      {"PUT", "/app/chats/*", save_chat, kChats},
      {"DELETE", "/app/chats/*", remove_chat, kChats},
  };
  return kRoutes;
}

}  // namespace coppice::server
