#pragma once

#include "model/families/config.h"

namespace coppice {

// An object in the settings of lalamo, Mirai's converter. They carry no version and gain keys with each release, so a
// key that Coppice does not know is refused unless it is switched off: null, false or empty.
class LalamoSettings : public Config {
 public:
  LalamoSettings(const Json& object, std::string origin) : Config(object, std::move(origin)), json_(&object) {}

  const Json& json() const { return *json_; }
  LalamoSettings part(const char* key) const;
  std::vector<LalamoSettings> parts(const char* key) const;

  // Its "type", which must be one of these.
  std::string type(std::initializer_list<std::string_view> known) const;
  void refuse_all_but(std::initializer_list<std::string_view> known) const;
  [[noreturn]] void refuse(std::string_view key) const;

 private:
  const Json* json_;
};

}  // namespace coppice
