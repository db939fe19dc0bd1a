#pragma once

#include <deque>

#include "store/hub/hub_client.h"
#include "store/source.h"

namespace coppice {

// Downloads ranges as parts over several connections, and hands them on in order through a bounded window. A part
// that breaks off is continued from its last byte. A host that ignores Range is read from the start, once for each run
// of ranges that go forwards.
class HubFile final : public SourceFile {
 public:
  HubFile(HubClient& client, std::string name, HubFileInfo info)
      : client_(client), name_(std::move(name)), info_(std::move(info)) {}

  uint64_t size() const override { return info_.size; }
  std::string sha256() const override { return info_.sha256; }
  void stream(const std::vector<ByteRange>& ranges, const ByteSink& sink) override;

 private:
  struct Part {
    uint64_t next = 0;  // The first byte not yet received.
    uint64_t end = 0;
    std::string received;  // Not yet handed on.
    std::unique_ptr<HttpTransfer> transfer;
    std::optional<uint64_t> position;  // In the file, of the transfer's next byte. Unset until it has been accepted.
    bool direct = false;               // The transfer went straight to storage_url_.
    bool retrying = false;
    Backoff backoff;
  };

  void download(std::deque<ByteRange>& wanted, const ByteSink& sink);
  void start_transfers(std::deque<Part>& parts);
  void collect(Part& part);
  bool accept_response(Part& part);
  void schedule_retry(Part& part, const std::string& reason);
  [[noreturn]] void fail_as_changed() const;

  HubClient& client_;
  std::string name_;
  HubFileInfo info_;
  std::string storage_url_;  // Where the hub last redirected us. Going there directly spares the hub's rate limit.
  std::string first_etag_;
  bool ignores_ranges_ = false;
};

}  // namespace coppice
