#include "server/wire.h"

#include "base/error.h"
#include "store/hub/http.h"

namespace coppice::server {
namespace {

const char* error_type(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 413:
      return "request_too_large";
    case 429:
      return "rate_limit_error";
    default:
      return status < 500 ? "invalid_request_error" : "api_error";
  }
}

Failure failure_of(const Error& error) {
  switch (error.kind()) {
    case ErrorKind::kInvalidArgument:
      return {400, error.what()};
    case ErrorKind::kUnsupported:
      return {400, error.what(), "unsupported_parameter"};
    case ErrorKind::kContextLength:
      return {400, error.what(), "context_length_exceeded"};
    case ErrorKind::kNotFound:
      return {404, error.what(), "model_not_found"};
    case ErrorKind::kBusy:
      return {429, error.what(), "rate_limit_exceeded"};
    case ErrorKind::kOutOfMemory:  // Trying again would not help, which clients do on a 5xx.
      return {400, error.what(), "out_of_memory"};
    case ErrorKind::kNetwork:
      return {502, error.what()};
    case ErrorKind::kCancelled:
      return {503, error.what()};
    default:
      return {500, error.what()};
  }
}

// No parsed JSON has a binary value, so that type is free to hold raw text.
void write_wire_json(const Json& json, std::string& out) {
  if (json.is_binary()) {
    out.append(json.get_binary().begin(), json.get_binary().end());
  } else if (json.is_primitive() || json.empty()) {
    out += json_text(json);
  } else {
    out += json.is_object() ? '{' : '[';
    for (auto item = json.begin(); item != json.end(); ++item) {
      if (json.is_object()) out.append(json_text(item.key())).append(":");
      write_wire_json(*item, out);
      out += ',';
    }
    out.back() = json.is_object() ? '}' : ']';
  }
}

}  // namespace

Json read_body(const Exchange& exchange) {
  Json body;
  try {
    body = parse_json(exchange.body, "the request");
  } catch (const Error& error) {
    fail(ErrorKind::kInvalidArgument, "{}", error.what());
  }
  if (!body.is_object()) fail(ErrorKind::kInvalidArgument, "the request must be a JSON object");
  return body;
}

std::optional<std::string> query_value(const RequestHead& head, std::string_view name) {
  for (const char before : {'?', '&'}) {
    const std::string start = fmt::format("{}{}=", before, name);
    const size_t found = head.query.find(start);
    if (found == std::string::npos) continue;
    const std::string rest = head.query.substr(found + start.size());
    return unescape_url_segment(rest.substr(0, rest.find('&')));
  }
  return std::nullopt;
}

Json raw_json(std::string_view text) { return Json::binary(std::vector<uint8_t>(text.begin(), text.end())); }

std::string wire_text(const Json& json) {
  std::string text;
  write_wire_json(json, text);
  return text;
}

Response json_response(const Json& json, int status) { return {status, "application/json", wire_text(json)}; }

std::string event_text(std::string_view name, const Json& data) {
  std::string text = name.empty() ? "data: " : fmt::format("event: {}\ndata: ", name);
  write_wire_json(data, text);
  return text += "\n\n";
}

Failure Failure::current() {
  try {
    throw;
  } catch (const HttpError& error) {
    return {error.status, error.what()};
  } catch (const Error& error) {
    return failure_of(error);
  } catch (const std::bad_alloc&) {
    return {503, "out of memory"};
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

Json Failure::for_openai() const {
  return {{"error",
           {{"message", message},
            {"type", error_type(status)},
            {"param", nullptr},
            {"code", code.empty() ? Json() : Json(code)}}}};
}

Json Failure::for_anthropic() const {
  return {{"type", "error"}, {"error", {{"type", error_type(status)}, {"message", message}}}};
}

Response Failure::response(const RequestHead& head) const {
  const bool is_anthropic =
      head.path.find("/messages") != std::string::npos || head.headers.contains("anthropic-version");
  const bool is_ollama = head.path.starts_with("/api/");
  Response response = json_response(is_ollama ? for_ollama() : is_anthropic ? for_anthropic() : for_openai(), status);
  if (status == 429) response.headers["Retry-After"] = "1";
  if (status == 401) response.headers["WWW-Authenticate"] = head.path == "/" ? R"(Basic realm="Coppice")" : "Bearer";
  return response;
}

}  // namespace coppice::server
