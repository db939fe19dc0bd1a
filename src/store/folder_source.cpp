#include "store/folder_source.h"

#include <set>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "format/checksum.h"
#include "store/gguf_names.h"

namespace coppice {
namespace {

constexpr uint64_t kFolderReadBytes = 1 << 20;

// With those of the folders in which Mirai keeps drafters.
std::vector<std::filesystem::directory_entry> files_in(const std::filesystem::path& folder) {
  std::vector<std::filesystem::directory_entry> files;
  for (const std::filesystem::path& part : {folder, folder / "speculator", folder / "weaver"}) {
    if (part == folder || is_directory(part)) files.insert(files.end(), std::filesystem::directory_iterator(part), {});
  }
  return files;
}

class FolderFile final : public SourceFile {
 public:
  FolderFile(const std::filesystem::path& path, std::string sha256, const Heartbeat& heartbeat)
      : path_(path), size_(File::open_to_read(path).size()), sha256_(std::move(sha256)), heartbeat_(heartbeat) {}

  uint64_t size() const override { return size_; }
  std::string sha256() const override { return sha256_; }

  // Opens the file anew, since a checkpoint may have more shards than a process has descriptors.
  void stream(const std::vector<ByteRange>& ranges, const ByteSink& sink) override {
    const File file = File::open_to_read(path_);
    std::vector<std::byte> buffer;
    for (auto [begin, end] : ranges) {
      for (; begin < end; begin += buffer.size()) {
        heartbeat_({});
        buffer.resize(std::min(kFolderReadBytes, end - begin));
        file.read_at(begin, buffer);
        sink(buffer);
      }
    }
  }

 private:
  std::filesystem::path path_;
  uint64_t size_;
  std::string sha256_;
  const Heartbeat& heartbeat_;
};

class FolderSource final : public Source {
 public:
  FolderSource(const std::filesystem::path& path, Heartbeat heartbeat)
      : path_(path),
        folder_(is_directory(path) ? path : path.parent_path()),
        stamp_(folder_stamp(path)),
        heartbeat_(std::move(heartbeat)) {}

  std::string name() const override { return path_.string(); }
  std::string revision() const override { return {}; }
  std::string origin(const std::string& file) const override { return (folder_ / file).string(); }
  std::string variant() const override { return path_ == folder_ ? "" : path_.filename().string(); }
  std::string stamp() const override { return stamp_; }
  bool has_changed() override { return folder_stamp(path_) != stamp_; }

  std::vector<std::string> list() override {
    std::vector<std::string> names;
    for (const auto& file : files_in(folder_))
      names.push_back(file.path().lexically_relative(folder_).generic_string());
    return names;
  }

  std::optional<std::string> read(const std::string& file, size_t limit) override {
    if (!holds(file)) return std::nullopt;
    return read_file(folder_ / file, limit);
  }

  std::unique_ptr<SourceFile> open(const std::string& file) override {
    if (!holds(file)) return nullptr;
    return open_local_file(folder_ / file, {}, heartbeat_);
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

  std::filesystem::path path_;
  std::filesystem::path folder_;
  std::string stamp_;
  Heartbeat heartbeat_;
};

}  // namespace

std::unique_ptr<Source> open_folder_source(const std::filesystem::path& path, Heartbeat heartbeat) {
  return std::make_unique<FolderSource>(path, std::move(heartbeat));
}

std::unique_ptr<SourceFile> open_local_file(const std::filesystem::path& path, std::string sha256,
                                            const Heartbeat& heartbeat) {
  return std::make_unique<FolderFile>(path, std::move(sha256), heartbeat);
}

std::string folder_stamp(const std::filesystem::path& path) {
  const bool whole_folder = is_directory(path);
  const auto could_be_read = [&](const std::filesystem::path& file) {
    if (!whole_folder) return gguf_title(file.filename().string()) == gguf_title(path.filename().string());
    const std::filesystem::path extension = file.extension();
    return !is_hidden_file(file) && (extension == ".json" || extension == ".jinja" || extension == ".safetensors" ||
                                     extension == ".gguf" || extension == ".pth");
  };
  std::set<std::string> files;
  for (const auto& file : files_in(whole_folder ? path : path.parent_path())) {
    if (!could_be_read(file.path()) || !file.is_regular_file()) continue;
    files.insert(fmt::format("{} {} {}", file.path().filename().string(), file.file_size(),
                             static_cast<int64_t>(file.last_write_time().time_since_epoch().count())));
  }
  uint64_t sum = 0;
  for (const std::string& file : files) sum = checksum(file, sum);
  return fmt::format("{:016x}", sum);
}

}  // namespace coppice
