#pragma once

#include <vector>

#include "server/http/exchange.h"

namespace coppice::server {

// Keeps other web pages, and anyone without the key, away from the server.
struct Guard {
  std::vector<std::string> hosts;    // Names that it answers to, beside those of loopback. "*" is any.
  bool any_address = false;          // It listens beyond loopback. A page cannot rebind an address, only a name.
  std::vector<std::string> origins;  // Pages that may call it, beside its own. "*" is any.
  std::string api_key;

  // These three throw HttpError.
  void check_caller(const RequestHead& head) const;
  void check_key(const RequestHead& head) const;
  // Where no key is demanded, some actions are for the server's own user and page alone.
  void check_owner(const Exchange& exchange, std::string_view action) const;
  Headers cors_headers(const RequestHead& head) const;
};

}  // namespace coppice::server
