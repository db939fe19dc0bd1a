#include "store/hub/http.h"

#include <curl/curl.h>

#include <memory>

#include "base/environment.h"
#include "base/error.h"

namespace coppice {
namespace {

constexpr long kConnectSeconds = 10;
constexpr long kMaxRedirects = 10;
constexpr long kReceiveBufferBytes = 256 << 10;
constexpr long kIdleConnections = 16;

// libcurl leaves these variables to its callers.
void use_certificates(CURL* easy) {
  static const std::string kSystems = platform::certificates_file();
  const std::string path = environment_variable("CURL_CA_BUNDLE", environment_variable("SSL_CERT_FILE", kSystems));
  if (!path.empty()) curl_easy_setopt(easy, CURLOPT_CAINFO, path.c_str());
}

}  // namespace

std::string unescape_url_segment(const std::string& text) {
  int size = 0;
  const std::unique_ptr<char, void (*)(void*)> plain(
      curl_easy_unescape(nullptr, text.c_str(), static_cast<int>(text.size()), &size), curl_free);
  if (!plain) throw std::bad_alloc();
  return {plain.get(), static_cast<size_t>(size)};
}

std::string escape_url_segment(std::string_view text) {
  const std::unique_ptr<char, void (*)(void*)> escaped(curl_easy_escape(nullptr, std::string(text).c_str(), 0),
                                                       curl_free);
  if (!escaped) throw std::bad_alloc();
  return escaped.get();
}

HttpClient::HttpClient() {
  static const CURLcode initialised = curl_global_init(CURL_GLOBAL_DEFAULT);
  multi_ = initialised == CURLE_OK ? curl_multi_init() : nullptr;
  if (multi_ == nullptr) fail(ErrorKind::kNetwork, "libcurl could not start");
  // HTTP/2 would put every transfer on one connection, and hosts limit the speed of each.
  curl_multi_setopt(multi_, CURLMOPT_PIPELINING, CURLPIPE_NOTHING);
  curl_multi_setopt(multi_, CURLMOPT_MAXCONNECTS, kIdleConnections);
}

HttpClient::~HttpClient() { curl_multi_cleanup(multi_); }

void HttpClient::advance(std::chrono::milliseconds patience) {
  int count = 0;
  CURLMcode result = curl_multi_poll(multi_, nullptr, 0, static_cast<int>(patience.count()), nullptr);
  if (result == CURLM_OK) result = curl_multi_perform(multi_, &count);
  if (result != CURLM_OK) fail(ErrorKind::kNetwork, "libcurl failed: {}", curl_multi_strerror(result));
  while (const CURLMsg* message = curl_multi_info_read(multi_, &count)) {
    char* transfer = nullptr;
    curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
    if (message->msg == CURLMSG_DONE) reinterpret_cast<HttpTransfer*>(transfer)->finish(message->data.result);
  }
}

HttpTransfer::HttpTransfer(HttpClient& client, const HttpRequest& request) : client_(client), easy_(curl_easy_init()) {
  static_assert(sizeof failure_detail_ >= CURL_ERROR_SIZE);
  if (easy_ == nullptr) throw std::bad_alloc();
  curl_easy_setopt(easy_, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(easy_, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(easy_, CURLOPT_REDIR_PROTOCOLS_STR, request.url.starts_with("https:") ? "https" : "http,https");
  curl_easy_setopt(easy_, CURLOPT_FOLLOWLOCATION, request.json_body.empty() ? 1L : 0L);
  curl_easy_setopt(easy_, CURLOPT_MAXREDIRS, kMaxRedirects);
  curl_easy_setopt(easy_, CURLOPT_USERAGENT, "coppice");
  curl_easy_setopt(easy_, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(easy_, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(easy_, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(easy_, CURLOPT_LOW_SPEED_TIME, request.stall_seconds);
  curl_easy_setopt(easy_, CURLOPT_BUFFERSIZE, kReceiveBufferBytes);
  // An abandoned HTTP/1.1 response closes its connection, and a slow reader holds back only its own.
  curl_easy_setopt(easy_, CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
  curl_easy_setopt(easy_, CURLOPT_NOBODY, request.head_only ? 1L : 0L);
  curl_easy_setopt(easy_, CURLOPT_ERRORBUFFER, failure_detail_.data());
  curl_easy_setopt(easy_, CURLOPT_WRITEFUNCTION, &HttpTransfer::receive);
  curl_easy_setopt(easy_, CURLOPT_WRITEDATA, this);
  curl_easy_setopt(easy_, CURLOPT_PRIVATE, this);
  if (request.skips_proxy) curl_easy_setopt(easy_, CURLOPT_NOPROXY, "*");
  if (!request.range.empty()) curl_easy_setopt(easy_, CURLOPT_RANGE, request.range.c_str());
  if (!request.json_body.empty()) {
    headers_ = curl_slist_append(nullptr, "Content-Type: application/json");
    curl_easy_setopt(easy_, CURLOPT_HTTPHEADER, headers_);
    curl_easy_setopt(easy_, CURLOPT_COPYPOSTFIELDS, request.json_body.c_str());
  }
  if (!request.bearer_token.empty()) {
    curl_easy_setopt(easy_, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(easy_, CURLOPT_XOAUTH2_BEARER, request.bearer_token.c_str());
  }
  use_certificates(easy_);
  if (curl_multi_add_handle(client_.multi_, easy_) != CURLM_OK) finish(CURLE_FAILED_INIT);
}

HttpTransfer::~HttpTransfer() {
  curl_multi_remove_handle(client_.multi_, easy_);
  curl_easy_cleanup(easy_);
  curl_slist_free_all(static_cast<curl_slist*>(headers_));
}

size_t HttpTransfer::receive(char* data, size_t size, size_t count, void* self) noexcept {
  try {
    static_cast<HttpTransfer*>(self)->body_.append(data, size * count);
    return size * count;
  } catch (const std::bad_alloc&) {
    return 0;  // Fails the transfer.
  }
}

void HttpTransfer::finish(int result) {
  finished_ = true;
  if (result == CURLE_OK) return;
  failure_ = failure_detail_[0] != '\0' ? failure_detail_.data() : curl_easy_strerror(static_cast<CURLcode>(result));
  failure_may_pass_ = result != CURLE_UNSUPPORTED_PROTOCOL && result != CURLE_URL_MALFORMAT &&
                      result != CURLE_PEER_FAILED_VERIFICATION && result != CURLE_SSL_CACERT_BADFILE &&
                      result != CURLE_TOO_MANY_REDIRECTS;
}

int HttpTransfer::status() const {
  long code = 0;
  curl_easy_getinfo(easy_, CURLINFO_RESPONSE_CODE, &code);
  return static_cast<int>(code);
}

std::string HttpTransfer::url() const {
  char* text = nullptr;
  curl_easy_getinfo(easy_, CURLINFO_EFFECTIVE_URL, &text);
  return text != nullptr ? text : "";
}

std::string HttpTransfer::header_of(const char* name, int response) const {
  curl_header* found = nullptr;
  return curl_easy_header(easy_, name, 0, CURLH_HEADER, response, &found) == CURLHE_OK ? found->value : "";
}

std::string HttpTransfer::header(const char* name) const { return header_of(name, -1); }

std::string HttpTransfer::first_header(const char* name) const { return header_of(name, 0); }

std::string HttpTransfer::earliest_header(const char* name) const {
  for (int response = 0; response <= kMaxRedirects; ++response) {
    if (std::string value = header_of(name, response); !value.empty()) return value;
  }
  return {};
}

}  // namespace coppice
