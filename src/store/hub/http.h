#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace coppice {

// Percent-encodes text for use as one segment of a URL's path.
std::string escape_url_segment(std::string_view text);
std::string unescape_url_segment(const std::string& text);

struct HttpRequest {
  std::string url;
  std::string bearer_token{};  // Not sent on to a redirect's other host, port or scheme.
  std::string range{};         // "first-last", or empty for everything.
  bool head_only = false;
  std::string json_body{};  // If set, it is posted, and no redirect is followed.
  long stall_seconds = 15;  // Of silence, after which the transfer fails.
  bool skips_proxy = false;
};

// Runs any number of transfers on the calling thread, each over its own connection, and keeps connections for reuse.
class HttpClient {
 public:
  HttpClient();
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;
  ~HttpClient();

  // Waits up to `patience` for the network, then moves every transfer on by what has arrived.
  void advance(std::chrono::milliseconds patience);

 private:
  friend class HttpTransfer;
  void* multi_;
};

// One request, following redirects. Destroying it abandons it. It must not outlive its client.
class HttpTransfer {
 public:
  HttpTransfer(HttpClient& client, const HttpRequest& request);
  HttpTransfer(const HttpTransfer&) = delete;
  HttpTransfer& operator=(const HttpTransfer&) = delete;
  ~HttpTransfer();

  bool finished() const { return finished_; }
  // Why it broke off; empty while it runs and after a complete response of any status.
  const std::string& failure() const { return failure_; }
  // Whether trying again could help, which it cannot with a bad certificate or address.
  bool failure_may_pass() const { return failure_may_pass_; }
  // What has arrived. The owner takes bytes out as it uses them, and so bounds its size.
  std::string& body() { return body_; }

  // These are final once there is a body or the transfer has finished.
  int status() const;
  std::string url() const;
  std::string header(const char* name) const;           // Of the last response; empty if absent.
  std::string first_header(const char* name) const;     // Of the first response.
  std::string earliest_header(const char* name) const;  // Of the first response that has it.

 private:
  friend class HttpClient;
  static size_t receive(char* data, size_t size, size_t count, void* self) noexcept;
  void finish(int result);
  std::string header_of(const char* name, int response) const;

  HttpClient& client_;
  void* easy_;
  void* headers_ = nullptr;
  std::string body_;
  std::string failure_;
  std::array<char, 256> failure_detail_{};
  bool failure_may_pass_ = true;
  bool finished_ = false;
};

}  // namespace coppice
