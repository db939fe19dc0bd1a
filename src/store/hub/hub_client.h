#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "store/hub/http.h"
#include "store/source.h"

namespace coppice {

struct HubSettings {
  std::string endpoint;  // With no final slash.
  std::string token;

  // HF_ENDPOINT; and HF_TOKEN, else the file that `hf auth login` writes.
  static HubSettings from_environment();
};

// What the hub publishes about a file.
struct HubFileInfo {
  uint64_t size = 0;
  std::string sha256;   // Or empty.
  std::string version;  // Changes with the contents; empty if the host gives nothing that does.

  bool operator==(const HubFileInfo&) const = default;
};

// Counts the failures in a row of one request, and spaces its retries.
class Backoff {
 public:
  // Throws kNetwork, naming the file and the reason, once they have been too many or taken too long.
  void note_failure(const std::string& origin, const std::string& reason);
  void note_progress() { failures_ = 0; }
  bool ready() const { return std::chrono::steady_clock::now() >= retry_at_; }

 private:
  int failures_ = 0;
  std::chrono::steady_clock::time_point first_failure_at_;
  std::chrono::steady_clock::time_point retry_at_;
};

// Requests for the files of one repo at one commit.
class HubClient {
 public:
  // Pins the commit that `revision` names now. Throws kNotFound for a missing, private or gated repo.
  HubClient(HubSettings settings, std::string repo, std::string revision, Heartbeat heartbeat);

  const std::string& repo() const { return repo_; }
  const std::string& commit() const { return commit_; }  // Empty if the host names none.
  std::string origin(const std::string& file) const { return repo_ + "/" + file; }

  // Both give nothing for a file that is not there.
  std::optional<HubFileInfo> describe(const std::string& file);
  std::optional<std::string> download(const std::string& file, size_t limit);

  // Every file's path. Empty if the host gives no list.
  const std::vector<std::string>& files();

  // For transfers that the caller runs itself.
  HttpClient& http() { return http_; }
  HttpRequest request_for(const std::string& file) const;
  bool is_on_hub(const std::string& url) const { return url.starts_with(settings_.endpoint + "/"); }
  void advance();
  // Why a failed transfer is worth another try. Throws if it is not.
  std::string reason_to_retry(const HttpTransfer& transfer, const std::string& file) const;

 private:
  std::unique_ptr<HttpTransfer> fetch(const std::string& file, bool head_only, size_t limit);
  std::unique_ptr<HttpTransfer> fetch(const HttpRequest& request, const std::string& file, size_t limit);
  std::string pinned_revision() const { return escape_url_segment(commit_.empty() ? revision_ : commit_); }
  std::string published_etag(const HttpTransfer& transfer) const;

  HubSettings settings_;
  std::string repo_;
  std::string revision_;
  std::string commit_;
  std::optional<std::vector<std::string>> files_;
  Heartbeat heartbeat_;
  HttpClient http_;
};

}  // namespace coppice
