#include "store/hub/hub_source.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "store/hub/hub_file.h"

namespace coppice {
namespace {

class HubSource final : public Source {
 public:
  HubSource(const std::string& location, const std::string& revision, Heartbeat heartbeat)
      : location_(location),
        client_(HubSettings::from_environment(), location.substr(0, location.find(':')), revision,
                std::move(heartbeat)) {}

  std::string name() const override { return location_; }
  std::string revision() const override { return client_.commit(); }
  std::string origin(const std::string& file) const override { return client_.origin(file); }
  std::string variant() const override {
    return location_ == client_.repo() ? "" : location_.substr(client_.repo().size() + 1);
  }
  std::vector<std::string> list() override { return client_.files(); }

  std::optional<std::string> read(const std::string& file, size_t limit) override {
    return client_.download(file, limit);
  }

  std::unique_ptr<SourceFile> open(const std::string& file) override {
    const std::optional<HubFileInfo> info = opened_.contains(file) ? opened_[file] : client_.describe(file);
    if (!info) return nullptr;
    opened_[file] = *info;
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
  HubClient client_;
  std::map<std::string, HubFileInfo> opened_;
};

}  // namespace

std::unique_ptr<Source> open_hub_source(const std::string& location, const std::string& revision, Heartbeat heartbeat) {
  return std::make_unique<HubSource>(location, revision, std::move(heartbeat));
}

}  // namespace coppice
