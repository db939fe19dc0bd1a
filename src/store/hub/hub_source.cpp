#include "store/hub/hub_source.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "store/folder_source.h"
#include "store/hub/hub_cache.h"
#include "store/hub/hub_file.h"
#include "store/hub/offline_source.h"
#include "store/names.h"

namespace coppice {
namespace {

class HubSource final : public Source {
 public:
  HubSource(const std::string& location, const std::string& revision, Heartbeat heartbeat)
      : location_(location),
        heartbeat_(std::move(heartbeat)),
        client_(HubSettings::from_environment(), repo_of(location), revision, heartbeat_),
        cache_(client_.repo()) {}

  std::string name() const override { return location_; }
  std::string revision() const override { return client_.commit(); }
  std::string origin(const std::string& file) const override { return client_.origin(file); }
  std::string variant() const override { return variant_of(location_); }
  std::vector<std::string> list() override { return client_.files(); }

  std::optional<std::string> read(const std::string& file, size_t limit) override {
    if (auto cached = cache_.read(client_.commit(), file, limit)) return cached;
    return client_.download(file, limit);
  }

  std::unique_ptr<SourceFile> open(const std::string& file) override {
    const std::optional<HubFileInfo> info = opened_.contains(file) ? opened_[file] : client_.describe(file);
    if (!info) return nullptr;
    if (opened_.emplace(file, *info).second) {
      cached_[file] = cache_.find(client_.commit(), file, info->size, info->sha256, heartbeat_);
    }
    // With its hash the copy is read in the same order as a download, so either can resume the other.
    if (const auto& copy = cached_[file]) return open_local_file(*copy, info->sha256, heartbeat_);
    return std::make_unique<HubFile>(client_, file, *info);
  }

  std::string stamp() const override {
    std::string lines;
    for (const auto& [file, info] : opened_) {
      if (info.version.empty()) return {};
      lines += fmt::format("{} {} {}\n", file, info.size, info.version);
    }
    return lines;
  }

  bool has_changed() override {
    return std::any_of(opened_.begin(), opened_.end(), [&](const auto& opened) {
      const std::optional<HubFileInfo> now = client_.describe(opened.first);
      return !now || !now->is_same_file(opened.second);
    });
  }

 private:
  std::string location_;
  Heartbeat heartbeat_;
  HubClient client_;
  HubCache cache_;
  std::map<std::string, HubFileInfo> opened_;
  std::map<std::string, std::optional<std::filesystem::path>> cached_;  // Of the files opened.
};

}  // namespace

std::unique_ptr<Source> open_hub_source(const std::string& location, const std::string& revision, Heartbeat heartbeat) {
  if (is_hub_offline()) return open_offline_source(location, revision, std::move(heartbeat));
  return std::make_unique<HubSource>(location, revision, std::move(heartbeat));
}

}  // namespace coppice
