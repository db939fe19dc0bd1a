#include "store/hub/hub_file.h"

#include <algorithm>

#include "base/error.h"

namespace coppice {
namespace {

// The window holds 80 MiB at most. It is wider than the connections so that one slow part does not idle the rest.
constexpr uint64_t kPartBytes = uint64_t{8} << 20;
constexpr size_t kWindowParts = 10;
constexpr int kConnections = 6;

std::deque<ByteRange> cut_into_parts(const std::deque<ByteRange>& ranges) {
  std::deque<ByteRange> parts;
  for (auto [begin, end] : ranges) {
    for (; begin < end; begin += kPartBytes) parts.push_back({begin, std::min(end, begin + kPartBytes)});
  }
  return parts;
}

// The one range that covers the first ones, as far as they go forwards.
ByteRange span_forward_run(const std::deque<ByteRange>& ranges) {
  const auto last = std::ranges::adjacent_find(ranges, [](ByteRange a, ByteRange b) { return b.begin < a.end; });
  return {ranges.front().begin, last == ranges.end() ? ranges.back().end : last->end};
}

// Passes on those of the bytes from `position` that are wanted next, and crosses them off.
void deliver_wanted(uint64_t position, std::span<const std::byte> bytes, std::deque<ByteRange>& wanted,
                    const ByteSink& sink) {
  const uint64_t end = position + bytes.size();
  for (uint64_t at = position; !wanted.empty() && wanted.front().begin >= at && wanted.front().begin < end;) {
    ByteRange& range = wanted.front();
    at = std::min(end, range.end);
    sink(bytes.subspan(range.begin - position, at - range.begin));
    range.begin = at;
    if (at == range.end) wanted.pop_front();
  }
}

}  // namespace

std::string HubFile::read(uint64_t begin, uint64_t end) {
  std::string bytes = SourceFile::read(begin, end);
  if (begin == head_.size()) head_ += bytes;
  return bytes;
}

void HubFile::stream(const std::vector<ByteRange>& ranges, const ByteSink& sink) {
  std::deque<ByteRange> wanted;
  std::ranges::copy_if(ranges, std::back_inserter(wanted), [](ByteRange range) { return range.begin < range.end; });
  deliver_wanted(0, std::as_bytes(std::span(head_)), wanted, sink);
  while (!wanted.empty()) download(wanted, sink);
}

// Returns early on learning that the host ignores Range, since it would answer each part from byte 0.
void HubFile::download(std::deque<ByteRange>& wanted, const ByteSink& sink) {
  const bool as_one_stream = ignores_ranges_;
  std::deque<ByteRange> planned = as_one_stream ? std::deque{span_forward_run(wanted)} : cut_into_parts(wanted);
  std::deque<Part> parts;
  while ((!planned.empty() || !parts.empty()) && ignores_ranges_ == as_one_stream) {
    for (; !planned.empty() && parts.size() < kWindowParts; planned.pop_front()) {
      Part& part = parts.emplace_back();
      part.next = planned.front().begin;
      part.end = planned.front().end;
    }
    start_transfers(parts);
    client_.advance(backoff_);
    for (Part& part : parts) collect(part);
    while (!parts.empty()) {
      Part& first = parts.front();
      deliver_wanted(first.next - first.received.size(), std::as_bytes(std::span(first.received)), wanted, sink);
      first.received.clear();
      if (first.next < first.end) break;
      parts.pop_front();
    }
  }
}

void HubFile::start_transfers(std::deque<Part>& parts) {
  auto running = std::count_if(parts.begin(), parts.end(), [](const Part& part) { return part.transfer != nullptr; });
  for (Part& part : parts) {
    if (running == kConnections || !backoff_.ready()) return;
    if (part.transfer || part.next == part.end) continue;
    if (must_ask_again_) ask_the_hub_again();
    part.address = address_;
    part.direct = !only_by_the_hub_ && !info_.storage_url.empty();
    HttpRequest request = part.direct ? HttpRequest{info_.storage_url} : client_.request_for(name_);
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
  if (!part.position && !accept_response(part)) return retry(part);
  const uint64_t skipped = std::min<uint64_t>(body.size(), part.next - *part.position);
  const uint64_t taken = std::min(body.size() - skipped, part.end - part.next);
  part.received.append(body, skipped, taken);
  part.next += taken;
  *part.position += skipped + taken;
  body.clear();
  if (taken > 0) backoff_.note_progress();
  if (part.next == part.end) {
    part.transfer.reset();
  } else if (part.transfer->finished()) {
    retry(part);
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
  if (part.address == address_) address_is_unproven_ = false;
  return true;
}

void HubFile::retry(Part& part) {
  const std::unique_ptr<HttpTransfer> failed = std::move(part.transfer);
  const int status = failed->status();
  const bool is_current = part.address == address_;
  must_ask_again_ = must_ask_again_ || is_current;
  // A storage address expires, which is no failure. Only a refusal by way of the hub is final.
  if (part.direct && status >= 400 && status < 500 && status != 408 && status != 429) {
    only_by_the_hub_ = only_by_the_hub_ || (is_current && address_is_unproven_);
  } else {
    client_.note_failure(*failed, name_, backoff_);
  }
}

void HubFile::ask_the_hub_again() {
  const std::optional<HubFileInfo> now = client_.describe(name_);
  if (!now || !now->is_same_file(info_)) fail_as_changed();
  info_.storage_url = now->storage_url;
  address_ += 1;
  address_is_unproven_ = true;
  must_ask_again_ = false;
}

void HubFile::fail_as_changed() const {
  fail(ErrorKind::kCorrupt, "{} changed during the download, or is not the file that the hub describes",
       client_.origin(name_));
}

}  // namespace coppice
