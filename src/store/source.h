#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

namespace coppice {

// Called often during long work and waits. It reports progress, and throws to cancel.
using Heartbeat = std::function<void()>;

using ByteSink = std::function<void(std::span<const std::byte>)>;

// A large file of a checkpoint, read by byte ranges. It must not outlive its Source.
class SourceFile {
 public:
  virtual ~SourceFile() = default;

  virtual uint64_t size() const = 0;
  // The published SHA-256 in lower-case hex, or empty.
  virtual std::string sha256() const = 0;
  // Hands `sink` the bytes from `begin` up to `end`, in order, in fragments of any size, on the calling thread.
  virtual void stream(uint64_t begin, uint64_t end, const ByteSink& sink) = 0;

  std::string read(uint64_t begin, uint64_t end) {
    std::string bytes;
    stream(begin, end, [&](std::span<const std::byte> part) {
      bytes.append(reinterpret_cast<const char*>(part.data()), part.size());
    });
    return bytes;
  }
};

// Where a checkpoint's files come from. File names are plain: they have no folder part.
class Source {
 public:
  virtual ~Source() = default;

  virtual std::string name() const = 0;      // The repo, or the folder's canonical path.
  virtual std::string revision() const = 0;  // The hub's commit, or empty.
  std::string origin(const std::string& file) const { return name() + "/" + file; }

  // Both give nothing for a file that is not there.
  virtual std::optional<std::string> read(const std::string& file, size_t limit) = 0;
  virtual std::unique_ptr<SourceFile> open(const std::string& file) = 0;

  // Differs whenever the contents of a file opened so far do. Empty if the source cannot tell.
  virtual std::string stamp() const = 0;
  // Looks again, and says whether the stamp is out of date.
  virtual bool has_changed() = 0;
};

}  // namespace coppice
