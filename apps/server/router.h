#pragma once

#include <atomic>

#include "server/guard.h"
#include "server/http/listener.h"
#include "server/service.h"

namespace coppice::server {

// Takes each request that the guard admits to its route, and turns whatever that throws into a response.
class Router final : public Handler {
 public:
  Router(Service& service, Guard guard) : service_(service), guard_(std::move(guard)) {}

  std::optional<Response> screen(const RequestHead& head) override;
  Response refuse(const RequestHead& head, const HttpError& error) override;
  void handle(Exchange& exchange) noexcept override;

 private:
  void run(const Route& route, Exchange& exchange, const std::string& rest);

  Service& service_;
  Guard guard_;
  std::atomic<int> replies_ = 0;
};

}  // namespace coppice::server
