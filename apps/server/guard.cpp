#include "server/guard.h"

#include <fmt/core.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>

#include <algorithm>

#include "base/lower_case.h"
#include "server/http/listener.h"

namespace coppice::server {
namespace {

bool is_listed(const std::vector<std::string>& list, const std::string& item) {
  return std::ranges::any_of(list, [&](const std::string& entry) {
    return entry == "*" || in_lower_case(entry) == item || in_lower_case(entry) == item + "/";
  });
}

// A browser sends the key as the password of Basic authentication.
std::string offered_key(const std::string& authorization) {
  const size_t space = authorization.find(' ');
  if (space == std::string::npos) return authorization;
  std::string credentials = authorization.substr(space + 1);
  if (in_lower_case(authorization.substr(0, space)) != "basic") return credentials;
  std::vector<unsigned char> decoded(credentials.size() + 1);
  EVP_DecodeBlock(decoded.data(), reinterpret_cast<const unsigned char*>(credentials.data()),
                  static_cast<int>(credentials.size()));
  const std::string pair(decoded.begin(), std::ranges::find(decoded, 0));
  return pair.substr(pair.find(':') + 1);
}

bool is_from_another_page(const RequestHead& head) {
  const std::string authority = in_lower_case(head.header("host"));
  const std::string origin = in_lower_case(head.header("origin"));
  return head.headers.contains("origin") && origin != "http://" + authority && origin != "https://" + authority;
}

}  // namespace

void Guard::check_caller(const RequestHead& head) const {
  const std::string authority = in_lower_case(head.header("host"));
  const size_t digits = authority.find_last_not_of("0123456789");
  const std::string host =
      digits != std::string::npos && authority[digits] == ':' ? authority.substr(0, digits) : authority;
  const bool is_local =
      host == "localhost" || host == "[::1]" || (host.starts_with("127.") && Listener::is_address(host));
  if (!is_local && !is_listed(hosts, host) && !(any_address && Listener::is_address(host))) {
    throw HttpError(403, "this server does not answer to that Host; admit it with --allow-host");
  }
  if (is_from_another_page(head) && !is_listed(origins, in_lower_case(head.header("origin")))) {
    throw HttpError(403, "pages of that Origin may not use this server; admit it with --allow-origin");
  }
}

void Guard::check_key(const RequestHead& head) const {
  const auto matches = [&](const std::string& key) {
    return key.size() == api_key.size() && CRYPTO_memcmp(key.data(), api_key.data(), key.size()) == 0;
  };
  if (api_key.empty() || matches(head.header("x-api-key")) || matches(offered_key(head.header("authorization"))))
    return;
  throw HttpError(401, "the API key is missing or wrong; send it as a Bearer token or in x-api-key");
}

void Guard::check_owner(const Exchange& exchange, std::string_view action) const {
  if (!api_key.empty()) return;
  if (is_from_another_page(exchange.head) || !exchange.is_from_own_user()) {
    throw HttpError(403, fmt::format("only the user who started this server may {}, from its own machine and page; "
                                     "to do so from elsewhere, start it with a key in COPPICE_API_KEY",
                                     action));
  }
}

Headers Guard::cors_headers(const RequestHead& head) const {
  if (!head.headers.contains("origin") || !is_listed(origins, in_lower_case(head.header("origin")))) return {};
  Headers headers = {{"Access-Control-Allow-Origin", head.header("origin")}, {"Vary", "Origin"}};
  if (head.method == "OPTIONS") {
    headers["Access-Control-Allow-Methods"] = "GET, POST";
    headers["Access-Control-Allow-Headers"] = head.header("access-control-request-headers");
  }
  return headers;
}

}  // namespace coppice::server
