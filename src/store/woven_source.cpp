#include "store/woven_source.h"

namespace coppice {
namespace {

class WovenSource final : public Source {
 public:
  WovenSource(std::unique_ptr<Source> weaver, std::unique_ptr<Source> dflash)
      : weaver_(std::move(weaver)), dflash_(std::move(dflash)) {}

  std::string name() const override { return weaver_->name(); }
  std::string revision() const override { return weaver_->revision(); }
  std::string origin(const std::string& file) const override { return holder(file).origin(file); }
  std::vector<std::string> list() override { return weaver_->list(); }

  std::optional<std::string> read(const std::string& file, size_t limit) override {
    return holder(file).read(file, limit);
  }
  std::unique_ptr<SourceFile> open(const std::string& file) override { return holder(file).open(file); }

  std::string stamp() const override {
    return weaver_->stamp().empty() || dflash_->stamp().empty() ? "" : weaver_->stamp() + dflash_->stamp();
  }
  bool has_changed() override { return weaver_->has_changed() || dflash_->has_changed(); }

 private:
  Source& holder(const std::string& file) const { return is_weaver_file(file) ? *weaver_ : *dflash_; }

  std::unique_ptr<Source> weaver_;
  std::unique_ptr<Source> dflash_;
};

}  // namespace

bool is_weaver_file(const std::string& name) {
  return name.ends_with(".pth") && name.find("weaver") != std::string::npos && !is_hidden_file(name);
}

std::unique_ptr<Source> join_weaver_and_dflash(std::unique_ptr<Source> weaver, std::unique_ptr<Source> dflash) {
  return std::make_unique<WovenSource>(std::move(weaver), std::move(dflash));
}

}  // namespace coppice
