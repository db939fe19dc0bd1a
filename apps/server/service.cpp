#include "server/service.h"

#include "server/request_cost.h"

namespace coppice::server {

Json Call::body() const {
  constexpr uint64_t kCopies = 5;  // On its way through Chat Completions' form to a checked request.
  const JsonCost cost = json_cost(exchange.body);
  memory.take(cost.parsing + kCopies * cost.tree, "its JSON");
  Json parsed = read_body(exchange);
  memory.reuse(cost.parsing);
  return parsed;
}

}  // namespace coppice::server
