#pragma once

#include "server/metrics.h"
#include "server/model_pool.h"
#include "server/protocols/protocol.h"

namespace coppice::server {

// What the routes share.
struct Service {
  ModelPool& models;
  std::function<void(ChatRequest&)> fill_defaults;  // Sets what a request leaves unset.
  Log log;
  Metrics metrics{};
};

struct Route {
  std::string_view method;
  std::string_view path;  // One that ends in "/*" takes any rest.
  void (*handle)(Service& service, Exchange& exchange, const std::string& rest);
};

}  // namespace coppice::server
