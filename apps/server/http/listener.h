#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "server/http/exchange.h"

namespace coppice::server {

class Handler {
 public:
  virtual ~Handler() = default;

  // These two run on the listener's thread. `screen` may answer a request before its body is read.
  virtual std::optional<Response> screen(const RequestHead& head) = 0;
  virtual Response refuse(const RequestHead& head, const HttpError& error) = 0;
  virtual void handle(Exchange& exchange) noexcept = 0;
};

// Serves HTTP/1.1. One thread reads all requests, so a connection that is idle or slow holds no thread.
class Listener {
 public:
  static constexpr size_t kMaxHeadBytes = 32 << 10;
  static constexpr ptrdiff_t kMaxHeaders = 128;
  static constexpr size_t kMaxBodyBytes = 32 << 20;
  static constexpr size_t kMaxConnections = 256;  // Past it, the one that has been idle longest is closed.

  // Throws kIo, naming the address, if it cannot listen there. Port 0 takes any that is free. A client has
  // `idle_seconds` to send a request's head, again for its body, and again to take each part of a response. All
  // but the smallest bodies share `body_memory` bytes, and are left unread until there is room for them.
  Listener(const std::string& host, int port, int idle_seconds, uint64_t body_memory);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  int port() const;
  bool is_loopback() const;
  std::string url() const;
  static bool is_address(const std::string& host);

  // Until SIGINT or SIGTERM, and then until every request in progress has ended. A second signal ends the process.
  void run(Handler& handler, const std::function<void()>& on_ready);

 private:
  struct Parts;
  class Connection;
  std::unique_ptr<Parts> parts_;
};

}  // namespace coppice::server
