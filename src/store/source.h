#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace coppice {

// Called often during long work and waits. It reports progress, and throws to cancel. `waiting` is as in StoreProgress.
using Heartbeat = std::function<void(std::string_view waiting)>;

// Such as the "._NAME" that macOS leaves beside each file on another system's disk. It is never part of a checkpoint.
inline bool is_hidden_file(const std::filesystem::path& path) { return path.filename().string().starts_with('.'); }

using ByteSink = std::function<void(std::span<const std::byte>)>;

struct ByteRange {
  uint64_t begin;
  uint64_t end;
};

// A large file of a checkpoint, read by byte ranges. It must not outlive its Source.
class SourceFile {
 public:
  virtual ~SourceFile() = default;

  virtual uint64_t size() const = 0;
  // The published SHA-256 in lower-case hex, or empty.
  virtual std::string sha256() const = 0;
  // Hands `sink` the bytes of each range in turn, in fragments of any size, on the calling thread.
  virtual void stream(const std::vector<ByteRange>& ranges, const ByteSink& sink) = 0;

  virtual std::string read(uint64_t begin, uint64_t end) {
    std::string bytes;
    stream({{begin, end}}, [&](std::span<const std::byte> part) {
      bytes.append(reinterpret_cast<const char*>(part.data()), part.size());
    });
    return bytes;
  }
};

// Where a checkpoint's files come from. A file's name has a folder part only if `list` or modules.json gave it one.
class Source {
 public:
  virtual ~Source() = default;

  virtual std::string name() const = 0;      // As SourceName::location.
  virtual std::string revision() const = 0;  // The hub's commit, or empty.
  virtual std::string origin(const std::string& file) const { return name() + "/" + file; }
  // Which GGUF file the user asked for: its name, or a part of it such as "Q4_K_M". Empty if they did not say.
  virtual std::string variant() const { return {}; }

  // A folder's own files and its drafters', or all of a repo's.
  virtual std::vector<std::string> list() { return {}; }

  // Both give nothing for a file that is not there.
  virtual std::optional<std::string> read(const std::string& file, size_t limit) = 0;
  virtual std::unique_ptr<SourceFile> open(const std::string& file) = 0;

  // Differs whenever the contents of a file opened so far do. Empty if the source cannot tell.
  virtual std::string stamp() const = 0;
  // Looks again, and says whether the stamp is out of date.
  virtual bool has_changed() = 0;
};

}  // namespace coppice
