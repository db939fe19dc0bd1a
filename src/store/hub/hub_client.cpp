#include "store/hub/hub_client.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/environment.h"
#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "base/utf16.h"
#include "format/sha256.h"
#include "store/hub/hub_cache.h"
#include "store/names.h"

namespace coppice {
namespace {

constexpr const char* kUsualRetrySeconds = "600";  // Two of the hub's rate limit windows.
constexpr uint64_t kMostWaitSeconds = 1'000'000;
// A hub that has never answered is more likely misnamed, or the machine offline, than about to come back.
constexpr std::chrono::seconds kFirstContactPatience{3};
constexpr std::chrono::milliseconds kNetworkPatience{50};
constexpr size_t kMaxTokenBytes = 4096;
constexpr size_t kMaxErrorPageBytes = 1 << 20;
constexpr size_t kMaxListBytes = size_t{8} << 20;
constexpr const char* kListName = "(list of files)";
constexpr const char* kFileOfMostModels = "config.json";

std::string strip_ends(const std::string& text, const char* characters) {
  const size_t first = text.find_first_not_of(characters);
  return first == std::string::npos ? "" : text.substr(first, text.find_last_not_of(characters) - first + 1);
}

std::string find_hub_token() {
  std::string token = environment_variable("HF_TOKEN", environment_variable("HUGGING_FACE_HUB_TOKEN"));
  std::string origin = "HF_TOKEN";
  if (token.empty()) {
    origin = environment_variable("HF_TOKEN_PATH", (hugging_face_home() / "token").string());
    std::error_code unreachable;
    if (std::filesystem::is_regular_file(origin, unreachable)) token = read_file(origin, kMaxTokenBytes);
  }
  refuse_utf16(token, origin);
  if (token.starts_with("\uFEFF")) token.erase(0, 3);
  token = strip_ends(token, " \t\r\n");
  if (!std::all_of(token.begin(), token.end(), [](char c) { return c > ' ' && c <= '~'; })) {
    fail(ErrorKind::kInvalidArgument, "{} does not hold a token: it has spaces or other such characters", origin);
  }
  return token;
}

std::optional<uint64_t> parse_whole_number(const std::string& text) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

// The hub writes `RateLimit: "resolvers";r=0;t=SECONDS`, and other hosts `Retry-After: SECONDS`.
std::chrono::seconds wait_asked_by(const HttpTransfer& transfer) {
  std::optional<uint64_t> seconds = parse_whole_number(transfer.header("Retry-After"));
  std::string limit = transfer.header("RateLimit");
  std::erase(limit, ' ');
  if (const size_t at = limit.find(";t="); !seconds && transfer.status() == 429 && at != std::string::npos) {
    limit.erase(0, at + 3);
    seconds = parse_whole_number(limit.substr(0, limit.find_first_of(";,")));
  }
  return std::chrono::seconds(std::min(seconds.value_or(0), kMostWaitSeconds));
}

}  // namespace

HubSettings HubSettings::from_environment() {
  std::string endpoint = strip_ends(environment_variable("HF_ENDPOINT", "https://huggingface.co"), "/ ");
  if (!endpoint.starts_with("https://") && !endpoint.starts_with("http://")) {
    fail(ErrorKind::kInvalidArgument, "HF_ENDPOINT must start with https:// or http://, but is \"{}\"", endpoint);
  }
  const std::string retry = environment_variable("COPPICE_RETRY_SECONDS", kUsualRetrySeconds);
  const std::optional<uint64_t> seconds = parse_whole_number(retry);
  if (!seconds || *seconds > kMostWaitSeconds) {
    fail(ErrorKind::kInvalidArgument, "COPPICE_RETRY_SECONDS must be a whole number up to {}, but is \"{:.40}\"",
         kMostWaitSeconds, retry);
  }
  return {std::move(endpoint), find_hub_token(), std::chrono::seconds(*seconds)};
}

HubClient::HubClient(HubSettings settings, std::string repo, std::string revision, Heartbeat heartbeat)
    : settings_(std::move(settings)),
      repo_(std::move(repo)),
      revision_(std::move(revision)),
      heartbeat_(std::move(heartbeat)) {
  if (const auto response = fetch(kFileOfMostModels, true, 0)) {
    if (std::string commit = response->earliest_header("X-Repo-Commit"); is_hex_digest(commit, kCommitHexLength)) {
      commit_ = std::move(commit);
    }
  } else if (files().empty()) {
    fail(ErrorKind::kNotFound, "{} was not found on the hub: there is no such repo, or no revision \"{}\"", repo_,
         revision_);
  }
}

const std::vector<std::string>& HubClient::files() {
  if (files_) return *files_;
  HttpRequest request;
  request.url = fmt::format("{}/api/models/{}/revision/{}", settings_.endpoint, repo_, pinned_revision());
  request.bearer_token = settings_.token;
  const auto response = fetch(request, kListName, kMaxListBytes);
  std::vector<std::string>& files = files_.emplace();
  if (!response) return files;
  const auto text_of = [](const nlohmann::json& object, const char* key) {
    return object.contains(key) && object[key].is_string() ? object[key].get<std::string>() : "";
  };
  const nlohmann::json listing = parse_json_table(response->body(), origin(kListName));
  if (commit_.empty() && is_hex_digest(text_of(listing, "sha"), kCommitHexLength)) commit_ = text_of(listing, "sha");
  if (!listing.contains("siblings")) return files;
  for (const nlohmann::json& file : listing["siblings"]) {
    if (std::string path = text_of(file, "rfilename"); is_inner_path(path)) files.push_back(std::move(path));
  }
  return files;
}

HttpRequest HubClient::request_for(const std::string& file) const {
  HttpRequest request;
  request.url = fmt::format("{}/{}/resolve/{}", settings_.endpoint, repo_, pinned_revision());
  for (const auto& segment : std::filesystem::path(file)) request.url += "/" + escape_url_segment(segment.string());
  request.bearer_token = settings_.token;
  return request;
}

void HubClient::advance(const Backoff& backoff) {
  heartbeat_(backoff.waiting());
  http_.advance(kNetworkPatience);
}

void HubClient::note_failure(const HttpTransfer& transfer, const std::string& file, Backoff& backoff) const {
  const Setback setback = setback_of(transfer, file);
  const bool is_there = has_answered_ || setback.cause == Setback::Cause::kRateLimit || setback.asked_wait.count() > 0;
  backoff.note_failure(origin(file), setback,
                       is_there ? settings_.patience : std::min(settings_.patience, kFirstContactPatience));
}

Setback HubClient::setback_of(const HttpTransfer& transfer, const std::string& file) const {
  const int status = transfer.status();
  if (!transfer.failure_may_pass()) {
    fail(ErrorKind::kNetwork, "cannot download {}: {}", origin(file), transfer.failure());
  }
  if (status < 400 && !transfer.failure().empty()) return {Setback::Cause::kNetwork, transfer.failure()};
  if (status == 200 || status == 206) return {Setback::Cause::kNetwork, "the response ended early"};
  if (status == 408 || status == 429 || status >= 500) {
    return {status == 429 ? Setback::Cause::kRateLimit : Setback::Cause::kHost,
            fmt::format("the host answered HTTP {}", status), wait_asked_by(transfer)};
  }
  if (status == 401 || status == 403) {
    const char* advice = settings_.token.empty() ? "set HF_TOKEN to a token that has access" : "check your HF_TOKEN";
    if (transfer.header("X-Error-Code") == "GatedRepo") {
      fail(ErrorKind::kNotFound, "{} is gated (HTTP {}): accept its terms on its page on the hub, and {}", repo_,
           status, advice);
    }
    fail(ErrorKind::kNotFound, "{} was not found, or is private or gated (HTTP {} for {}): check the name, or {}",
         repo_, status, file, advice);
  }
  fail(status == 404 ? ErrorKind::kNotFound : ErrorKind::kNetwork, "cannot download {}: the host answered HTTP {}",
       origin(file), status);
}

std::unique_ptr<HttpTransfer> HubClient::fetch(const std::string& file, bool head_only, size_t limit) {
  HttpRequest request = request_for(file);
  request.head_only = head_only;
  return fetch(request, file, limit);
}

std::unique_ptr<HttpTransfer> HubClient::fetch(const HttpRequest& request, const std::string& file, size_t limit) {
  for (Backoff backoff;;) {
    while (!backoff.ready()) advance(backoff);
    auto transfer = std::make_unique<HttpTransfer>(http_, request);
    while (!transfer->finished() && transfer->body().size() <= std::max(limit, kMaxErrorPageBytes)) advance(backoff);
    has_answered_ = has_answered_ || transfer->status() == 200 || transfer->status() == 404;
    // The hub's redirect says all that a HEAD asks, and some storage hosts answer only GET.
    if (request.head_only && !transfer->earliest_header("X-Linked-Size").empty()) return transfer;
    if (transfer->status() == 404) return nullptr;
    if (transfer->status() == 200 && transfer->body().size() > limit) {
      fail(ErrorKind::kInvalidArgument, "{} is larger than the limit of {} bytes", origin(file), limit);
    }
    if (transfer->status() == 200 && transfer->failure().empty()) return transfer;
    note_failure(*transfer, file, backoff);
  }
}

// A storage host's own ETag can look like a SHA-256 without being one, so only the hub's counts.
std::string HubClient::published_etag(const HttpTransfer& transfer) const {
  std::string etag = transfer.earliest_header("X-Linked-Etag");
  if (etag.empty()) etag = is_on_hub(transfer.url()) ? transfer.header("ETag") : transfer.first_header("ETag");
  return strip_ends(etag.starts_with("W/") ? etag.substr(2) : etag, "\"");
}

std::optional<HubFileInfo> HubClient::describe(const std::string& file) {
  const auto response = fetch(file, true, 0);
  if (!response) return std::nullopt;
  std::optional<uint64_t> size = parse_whole_number(response->earliest_header("X-Linked-Size"));
  if (!size) size = parse_whole_number(response->header("Content-Length"));
  if (!size) fail(ErrorKind::kNetwork, "cannot download {}: the host does not give its size", origin(file));
  HubFileInfo info{*size, {}, published_etag(*response)};
  if (is_hex_digest(info.version, Sha256::kHexLength)) info.sha256 = info.version;
  if (info.version.empty()) info.version = response->header("ETag");
  if (info.version.empty()) info.version = commit_;
  if (!is_on_hub(response->url())) info.storage_url = response->url();
  return info;
}

std::optional<std::string> HubClient::download(const std::string& file, size_t limit) {
  const auto response = fetch(file, false, limit);
  if (!response) return std::nullopt;
  if (const std::string etag = published_etag(*response); is_hex_digest(etag, Sha256::kHexLength)) {
    Sha256 hash;
    hash.update(std::as_bytes(std::span(response->body())));
    hash.expect(etag, origin(file));
  }
  return std::move(response->body());
}

}  // namespace coppice
