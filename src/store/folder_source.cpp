#include "store/folder_source.h"

#include <set>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "format/checksum.h"

namespace coppice {
namespace {

constexpr uint64_t kFolderReadBytes = 1 << 20;

class FolderFile final : public SourceFile {
 public:
  FolderFile(const std::filesystem::path& path, const Heartbeat& heartbeat)
      : path_(path), size_(File::open_to_read(path).size()), heartbeat_(heartbeat) {}

  uint64_t size() const override { return size_; }
  std::string sha256() const override { return {}; }

  // Opens the file anew, since a checkpoint may have more shards than a process has descriptors.
  void stream(uint64_t begin, uint64_t end, const ByteSink& sink) override {
    const File file = File::open_to_read(path_);
    std::vector<std::byte> buffer;
    for (; begin < end; begin += buffer.size()) {
      heartbeat_();
      buffer.resize(std::min(kFolderReadBytes, end - begin));
      file.read_at(begin, buffer);
      sink(buffer);
    }
  }

 private:
  std::filesystem::path path_;
  uint64_t size_;
  const Heartbeat& heartbeat_;
};

class FolderSource final : public Source {
 public:
  FolderSource(const std::filesystem::path& folder, Heartbeat heartbeat)
      : folder_(folder), stamp_(folder_stamp(folder)), heartbeat_(std::move(heartbeat)) {}

  std::string name() const override { return folder_.string(); }
  std::string revision() const override { return {}; }
  std::string stamp() const override { return stamp_; }
  bool has_changed() override { return folder_stamp(folder_) != stamp_; }

  std::optional<std::string> read(const std::string& file, size_t limit) override {
    if (!holds(file)) return std::nullopt;
    return read_file(folder_ / file, limit);
  }

  std::unique_ptr<SourceFile> open(const std::string& file) override {
    if (!holds(file)) return nullptr;
    return std::make_unique<FolderFile>(folder_ / file, heartbeat_);
  }

 private:
  // A broken link is an error, not an absent file: importing without a template, say, would go unnoticed.
  bool holds(const std::string& file) const {
    if (!exists(symlink_status(folder_ / file))) return false;
    if (!is_regular_file(folder_ / file)) {
      fail(ErrorKind::kCorrupt, "{} is a broken link or not a regular file", origin(file));
    }
    return true;
  }

  std::filesystem::path folder_;
  std::string stamp_;
  Heartbeat heartbeat_;
};

}  // namespace

std::unique_ptr<Source> open_folder_source(const std::filesystem::path& folder, Heartbeat heartbeat) {
  return std::make_unique<FolderSource>(folder, std::move(heartbeat));
}

std::string folder_stamp(const std::filesystem::path& folder) {
  std::set<std::string> files;
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    const std::filesystem::path extension = file.path().extension();
    if (extension != ".json" && extension != ".jinja" && extension != ".safetensors") continue;
    if (!file.is_regular_file()) continue;
    files.insert(fmt::format("{} {} {}", file.path().filename().string(), file.file_size(),
                             static_cast<int64_t>(file.last_write_time().time_since_epoch().count())));
  }
  uint64_t sum = 0;
  for (const std::string& file : files) sum = checksum(file, sum);
  return fmt::format("{:016x}", sum);
}

}  // namespace coppice
