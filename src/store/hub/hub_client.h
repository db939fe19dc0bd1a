#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "store/hub/backoff.h"
#include "store/hub/http.h"
#include "store/source.h"

namespace coppice {

struct HubSettings {
  std::string endpoint;  // With no final slash.
  std::string token;
  std::chrono::seconds patience;  // How long a download may go on failing.

  // HF_ENDPOINT; HF_TOKEN, else the file that `hf auth login` writes; and COPPICE_RETRY_SECONDS.
  static HubSettings from_environment();
};

// What the hub publishes about a file.
struct HubFileInfo {
  uint64_t size = 0;
  std::string sha256;   // Or empty.
  std::string version;  // Changes with the contents; empty if the host gives nothing that does.
  // Where the hub redirects a request for the whole file, if it does. This address serves any range until it expires,
  // whereas one that was given for a range may be signed for that range alone.
  std::string storage_url{};

  bool is_same_file(const HubFileInfo& other) const {
    return size == other.size && sha256 == other.sha256 && version == other.version;
  }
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
  void advance(const Backoff& backoff);
  // Schedules another try of a transfer that failed. Throws if that cannot help, or has been tried for too long.
  void note_failure(const HttpTransfer& transfer, const std::string& file, Backoff& backoff) const;

 private:
  bool is_on_hub(const std::string& url) const { return url.starts_with(settings_.endpoint + "/"); }
  Setback setback_of(const HttpTransfer& transfer, const std::string& file) const;
  std::unique_ptr<HttpTransfer> fetch(const std::string& file, bool head_only, size_t limit);
  std::unique_ptr<HttpTransfer> fetch(const HttpRequest& request, const std::string& file, size_t limit);
  std::string pinned_revision() const { return escape_url_segment(commit_.empty() ? revision_ : commit_); }
  std::string published_etag(const HttpTransfer& transfer) const;

  HubSettings settings_;
  std::string repo_;
  std::string revision_;
  std::string commit_;
  std::optional<std::vector<std::string>> files_;
  bool has_answered_ = false;
  Heartbeat heartbeat_;
  HttpClient http_;
};

}  // namespace coppice
