#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#include "base/json.h"
#include "server/http/exchange.h"

// JSON as it comes in and goes out.
namespace coppice::server {

// Throws kInvalidArgument unless it is an object.
Json read_body(const Exchange& exchange);
// The value of a parameter in the address, or nothing.
std::optional<std::string> query_value(const RequestHead& head, std::string_view name);
// A value that responses and events write exactly as this JSON text. It takes a tenth of the memory of the parsed
// value, and keeps every digit of a number.
Json raw_json(std::string_view text);
std::string wire_text(const Json& json);
Response json_response(const Json& json, int status = 200);
// A server-sent event, with no name if that is empty.
std::string event_text(std::string_view name, const Json& data);

struct Failure {
  int status;
  std::string message;
  std::string code{};

  // Of the exception being handled.
  static Failure current();

  Json for_openai() const;
  Json for_anthropic() const;
  Json for_ollama() const { return {{"error", message}}; }
  // In the shape that this request's client expects.
  Response response(const RequestHead& head) const;
};

}  // namespace coppice::server
