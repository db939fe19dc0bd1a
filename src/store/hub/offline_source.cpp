#include "store/hub/offline_source.h"

#include <map>

#include "base/environment.h"
#include "base/error.h"
#include "base/lower_case.h"
#include "format/sha256.h"
#include "store/folder_source.h"
#include "store/hub/hub_cache.h"
#include "store/names.h"

namespace coppice {
namespace {

class OfflineSource final : public Source {
 public:
  OfflineSource(std::string location, const std::filesystem::path& snapshot, Heartbeat heartbeat)
      : location_(std::move(location)),
        snapshot_(snapshot),
        heartbeat_(std::move(heartbeat)),
        folder_(open_folder_source(snapshot, heartbeat_)) {}

  std::string name() const override { return location_; }
  std::string revision() const override { return snapshot_.filename().string(); }
  std::string origin(const std::string& file) const override { return folder_->origin(file); }
  std::string variant() const override { return variant_of(location_); }
  bool has_changed() override { return folder_->has_changed(); }

  std::vector<std::string> list() override {
    std::vector<std::string> files;
    for (const auto& file : std::filesystem::recursive_directory_iterator(snapshot_)) {
      if (file.is_regular_file()) files.push_back(file.path().lexically_relative(snapshot_).generic_string());
    }
    return files;
  }

  std::optional<std::string> read(const std::string& file, size_t limit) override { return folder_->read(file, limit); }

  std::unique_ptr<SourceFile> open(const std::string& file) override {
    const std::unique_ptr<SourceFile> found = folder_->open(file);
    if (!found) return nullptr;
    const std::string blob = HubCache::blob_name(snapshot_ / file);
    opened_[file] = fmt::format("{} {}", found->size(), blob.empty() ? folder_->stamp() : blob);
    return open_local_file(snapshot_ / file, is_hex_digest(blob, Sha256::kHexLength) ? blob : "", heartbeat_);
  }

  // The same as the hub's, so that neither kind of pull repeats the other's work.
  std::string stamp() const override {
    std::string lines;
    for (const auto& [file, version] : opened_) lines += fmt::format("{} {}\n", file, version);
    return lines;
  }

 private:
  std::string location_;
  std::filesystem::path snapshot_;
  Heartbeat heartbeat_;
  std::unique_ptr<Source> folder_;
  std::map<std::string, std::string> opened_;
};

}  // namespace

bool is_hub_offline() {
  const std::string value = in_lower_case(environment_variable("HF_HUB_OFFLINE"));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

std::unique_ptr<Source> open_offline_source(const std::string& location, const std::string& revision,
                                            Heartbeat heartbeat) {
  const std::optional<std::filesystem::path> snapshot = HubCache(repo_of(location)).snapshot(revision);
  if (!snapshot) fail(ErrorKind::kNotFound, "{} was not found at the revision \"{}\"", repo_of(location), revision);
  return std::make_unique<OfflineSource>(location, *snapshot, std::move(heartbeat));
}

}  // namespace coppice
