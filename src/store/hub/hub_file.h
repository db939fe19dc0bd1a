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
  // Keeps a header that it reads, so that the bytes which are later hashed are the very ones that were parsed.
  std::string read(uint64_t begin, uint64_t end) override;

 private:
  struct Part {
    uint64_t next = 0;  // The first byte not yet received.
    uint64_t end = 0;
    std::string received;  // Not yet handed on.
    std::unique_ptr<HttpTransfer> transfer;
    std::optional<uint64_t> position;  // In the file, of the transfer's next byte. Unset until it has been accepted.
    int address = 0;                   // The value of `address_` when the transfer started.
    bool direct = false;               // It went straight to the storage host, which spares the hub's rate limit.
  };

  void download(std::deque<ByteRange>& wanted, const ByteSink& sink);
  void start_transfers(std::deque<Part>& parts);
  void collect(Part& part);
  bool accept_response(Part& part);
  void retry(Part& part);
  void ask_the_hub_again();
  [[noreturn]] void fail_as_changed() const;

  HubClient& client_;
  std::string name_;
  HubFileInfo info_;
  std::string head_;  // The file's first bytes, as `read` gave them.
  Backoff backoff_;
  int address_ = 0;  // How many times the hub has been asked again for the storage address.
  bool must_ask_again_ = false;
  bool address_is_unproven_ = false;  // It was just renewed, and has served nothing yet.
  bool only_by_the_hub_ = false;      // The storage host refuses even a new address, so each part needs its own.
  std::string first_etag_;
  bool ignores_ranges_ = false;
};

}  // namespace coppice
