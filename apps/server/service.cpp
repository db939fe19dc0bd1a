#include "server/service.h"

#include "server/request_cost.h"

namespace coppice::server {

Json Call::body(uint64_t copies) const {
  const JsonCost cost = json_cost(exchange.body);
  memory.take(cost.parsing + copies * cost.tree, "its JSON");
  Json parsed = read_body(exchange);
  memory.reuse(cost.parsing);
  return parsed;
}

}  // namespace coppice::server
