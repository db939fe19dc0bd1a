#pragma once

#include <map>
#include <stdexcept>
#include <string>
#include <string_view>

namespace coppice::server {

using Headers = std::map<std::string, std::string>;  // A request's names are in lower case.

struct RequestHead {
  std::string method;
  std::string path;  // Without its query.
  Headers headers;
  std::string query{};  // As it came, from the question mark on.

  std::string header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
  }
};

struct Response {
  int status = 200;
  std::string type;
  std::string body;
  Headers headers{};
};

// A refusal that has a status of its own.
class HttpError : public std::runtime_error {
 public:
  HttpError(int http_status, const std::string& message) : std::runtime_error(message), status(http_status) {}
  int status;
};

// One request, on a thread of its own. Sending waits for the client, and does nothing once that has gone.
class Exchange {
 public:
  virtual ~Exchange() = default;

  // Either this,
  virtual void send(const Response& response) = 0;
  // or this any number of times, for a stream.
  virtual void send_events(std::string_view events) = 0;
  // Whether the client has hung up or the server is stopping. Any thread may ask.
  virtual bool is_over() const = 0;
  // Whether the client runs on this machine, as the server's own user.
  virtual bool is_from_own_user() const = 0;
  // Frees the body, and lets another take its room.
  virtual void drop_body() = 0;

  RequestHead head;
  std::string body;
  Headers common_headers;  // For either kind of response.
  const char* stream_type = "text/event-stream";
  int status = 0;  // Once one has begun.
};

}  // namespace coppice::server
