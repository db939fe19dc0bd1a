#pragma once

#include "server/guard.h"
#include "server/metrics.h"
#include "server/model_pool.h"
#include "server/protocols/protocol.h"
#include "server/request_memory.h"

namespace coppice::server {

// What the routes share.
struct Service {
  ModelPool& models;
  Log log;
  int most_replies;    // Requests for one that may be in progress or waiting.
  MemoryQueue memory;  // For the work on requests.
  Metrics metrics{};
};

// One request, as its route is given it.
struct Call {
  Service& service;
  Exchange& exchange;
  RequestMemory& memory;
  std::string rest;  // Of the path.
  const Guard& guard;

  // Takes the memory for that many copies of the body's JSON, and parses it. The default is enough for its way through
  // Chat Completions' form to a checked request.
  Json body(uint64_t copies = 5) const;
};

struct Route {
  enum class Kind { kOther, kReply, kSavedChats };

  std::string_view method;
  std::string_view path;  // One that ends in "/*" takes any rest.
  void (*handle)(const Call& call);
  Kind kind = Kind::kOther;
};

}  // namespace coppice::server
