#include "store/hub/hub_file.h"

#include <algorithm>

#include "base/error.h"

namespace coppice {
namespace {

// The window holds 80 MiB at most. It is wider than the connections so that one slow part does not idle the rest.
constexpr uint64_t kPartBytes = uint64_t{8} << 20;
constexpr size_t kWindowParts = 10;
constexpr int kConnections = 6;

}  // namespace

void HubFile::stream(uint64_t begin, uint64_t end, const ByteSink& sink) {
  std::deque<Part> parts;
  for (uint64_t planned = begin; planned < end || !parts.empty();) {
    while (planned < end && parts.size() < kWindowParts) {
      Part& part = parts.emplace_back();
      part.next = planned;
      part.end = planned = ignores_ranges_ ? end : std::min(end, planned + kPartBytes);
    }
    start_transfers(parts);
    client_.advance();
    for (Part& part : parts) collect(part);
    if (ignores_ranges_) {
      // Each further request would be answered from byte 0 again, so the first part takes over the rest.
      parts.resize(1);
      parts.front().end = planned = end;
    }
    while (!parts.empty()) {
      Part& first = parts.front();
      if (!first.received.empty()) sink(std::as_bytes(std::span(first.received)));
      first.received.clear();
      if (first.next < first.end) break;
      parts.pop_front();
    }
  }
}

void HubFile::start_transfers(std::deque<Part>& parts) {
  auto running = std::count_if(parts.begin(), parts.end(), [](const Part& part) { return part.transfer != nullptr; });
  for (Part& part : parts) {
    if (running == kConnections) return;
    if (part.transfer || part.next == part.end || !part.backoff.ready()) continue;
    if (part.retrying && client_.describe(name_) != info_) fail_as_changed();
    part.direct = !storage_url_.empty();
    HttpRequest request;
    if (part.direct) {
      request.url = storage_url_;
    } else {
      request = client_.request_for(name_);
    }
    request.range = fmt::format("{}-{}", part.next, part.end - 1);
    part.received.reserve(std::min(kPartBytes, part.received.size() + (part.end - part.next)));
    part.transfer = std::make_unique<HttpTransfer>(client_.http(), request);
    part.position.reset();
    ++running;
  }
}

void HubFile::collect(Part& part) {
  if (!part.transfer) return;
  std::string& body = part.transfer->body();
  if (body.empty() && !part.transfer->finished()) return;
  if (!part.position && !accept_response(part)) {
    // A storage address expires, so only the hub's own refusal is final.
    return schedule_retry(part,
                          part.direct ? "the storage host failed" : client_.reason_to_retry(*part.transfer, name_));
  }
  const uint64_t skipped = std::min<uint64_t>(body.size(), part.next - *part.position);
  const uint64_t taken = std::min(body.size() - skipped, part.end - part.next);
  part.received.append(body, skipped, taken);
  part.next += taken;
  *part.position += skipped + taken;
  body.clear();
  if (taken > 0) part.backoff.note_progress();
  if (part.next == part.end) {
    part.transfer.reset();
  } else if (part.transfer->finished()) {
    const std::string& failure = part.transfer->failure();
    schedule_retry(part, failure.empty() ? "the response ended early" : failure);
  }
}

bool HubFile::accept_response(Part& part) {
  const HttpTransfer& transfer = *part.transfer;
  if (transfer.status() == 206) {
    const std::string range = transfer.header("Content-Range");
    if (!range.starts_with(fmt::format("bytes {}-", part.next))) {
      fail(ErrorKind::kNetwork, "cannot download {}: the host sent another range than was asked",
           client_.origin(name_));
    }
    if (!range.ends_with(fmt::format("/{}", info_.size)) && !range.ends_with("/*")) fail_as_changed();
    part.position = part.next;
  } else if (transfer.status() == 200) {
    const std::string length = transfer.header("Content-Length");
    if (!length.empty() && length != std::to_string(info_.size)) fail_as_changed();
    if (part.next > 0 || part.end < info_.size) ignores_ranges_ = true;
    part.position = 0;
  } else if (transfer.status() == 416) {
    fail_as_changed();
  } else {
    return false;
  }
  // With no SHA-256 to check at the end, this is all that keeps two versions of a file from being spliced.
  if (const std::string etag = transfer.header("ETag"); info_.sha256.empty() && !etag.empty()) {
    if (first_etag_.empty()) first_etag_ = etag;
    if (etag != first_etag_) fail_as_changed();
  }
  if (!client_.is_on_hub(transfer.url())) storage_url_ = transfer.url();
  return true;
}

void HubFile::schedule_retry(Part& part, const std::string& reason) {
  part.backoff.note_failure(client_.origin(name_), reason);
  part.transfer.reset();
  part.retrying = true;
  storage_url_.clear();
}

void HubFile::fail_as_changed() const {
  fail(ErrorKind::kCorrupt, "{} changed during the download, or is not the file that the hub describes",
       client_.origin(name_));
}

}  // namespace coppice
