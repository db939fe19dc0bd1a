#include "server/router.h"

#include "base/error.h"
#include "base/finally.h"
#include "server/api_routes.h"
#include "server/app/app_routes.h"
#include "server/embedding_routes.h"
#include "server/llama/llama_routes.h"
#include "server/ollama/ollama_routes.h"
#include "store/hub/http.h"

namespace coppice::server {
namespace {

constexpr int kClientLeft = 499;  // As nginx counts it.

std::string_view without_version(std::string_view path) {
  if (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return path.starts_with("/v1/") ? path.substr(3) : path;
}

std::pair<const Route*, std::string> find_route(const RequestHead& head) {
  const std::string_view path = without_version(head.path);
  const std::string_view method = head.method == "HEAD" ? std::string_view("GET") : head.method;
  std::string others;
  for (const auto routes : {api_routes(), embedding_routes(), llama_routes(), ollama_routes(), app_routes()}) {
    for (const Route& route : routes) {
      const std::string_view fixed = route.path.substr(0, route.path.find('*'));
      if (fixed == route.path ? path != fixed : !path.starts_with(fixed)) continue;
      if (route.method == method) return {&route, unescape_url_segment(std::string(path.substr(fixed.size())))};
      others += fmt::format("{}{}", others.empty() ? "" : ", ", route.method);
    }
  }
  if (others.empty()) throw HttpError(404, fmt::format("there is no route {:.200}", head.path));
  throw HttpError(405, fmt::format("{:.200} takes only {}", head.path, others));
}

}  // namespace

std::optional<Response> Router::screen(const RequestHead& head) {
  try {
    guard_.check_caller(head);
    if (head.method == "OPTIONS") return Response{204, "", "", guard_.cors_headers(head)};
    if (without_version(head.path) != "/health") guard_.check_key(head);
    return std::nullopt;
  } catch (const HttpError& error) {
    return refuse(head, error);
  }
}

Response Router::refuse(const RequestHead& head, const HttpError& error) {
  service_.metrics.count_response("", error.status);
  Response response = Failure{error.status, error.what()}.response(head);
  response.headers.merge(guard_.cors_headers(head));
  return response;
}

// A request keeps its place in the queue through all its choices, so once accepted it is never refused.
void Router::run(const Route& route, Exchange& exchange, const std::string& rest) {
  if (route.kind == Route::Kind::kSavedChats) guard_.check_owner(exchange, "use saved chats");
  const int replies = route.kind == Route::Kind::kReply ? 1 : 0;
  const int before = replies_.fetch_add(replies);
  const Finally leave([&] { replies_ -= replies; });
  if (replies > 0 && before >= service_.most_replies)
    fail(ErrorKind::kBusy, "the queue is full: {} requests are running or waiting; try again shortly",
         service_.most_replies);

  RequestMemory memory(service_.memory, replies > 0 ? MemoryQueue::Term::kLasting : MemoryQueue::Term::kBrief);
  const Call call{service_, exchange, memory, rest, guard_};
  while (true) {
    try {
      return route.handle(call);
    } catch (const RequestMemory::MustWait&) {
      memory.wait(exchange);
    }
  }
}

void Router::handle(Exchange& exchange) noexcept {
  std::string_view name;
  int status = 0;
  try {
    exchange.common_headers = guard_.cors_headers(exchange.head);
    exchange.common_headers["X-Content-Type-Options"] = "nosniff";
    const auto [route, rest] = find_route(exchange.head);
    name = route->path;
    run(*route, exchange, rest);
    status = exchange.status;
  } catch (const std::exception&) {
    const Failure failure = Failure::current();
    status = exchange.is_over() ? kClientLeft : failure.status;
    if (status != kClientLeft)
      service_.log(fmt::format("{} {:.200}: {} {}", exchange.head.method, exchange.head.path, status, failure.message));
    if (exchange.status == 0) exchange.send(failure.response(exchange.head));
  }
  service_.metrics.count_response(name, status);
}

}  // namespace coppice::server
