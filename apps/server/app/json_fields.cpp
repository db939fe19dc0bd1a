#include "server/app/json_fields.h"

#include <fstream>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace coppice::server {
namespace {

// Each method returns whether to read on.
class FieldPicker final : public nlohmann::json_sax<Json> {
 public:
  FieldPicker(const std::filesystem::path& path, const std::set<std::string>& names) : path_(path), names_(names) {}

  Json fields = Json::object();

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t value) override { return offer(value); }
  bool number_unsigned(number_unsigned_t value) override { return offer(value); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& value) override { return offer(value); }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_object(size_t /*size*/) override { return ++depth_ <= kMaxJsonDepth; }
  bool start_array(size_t /*size*/) override { return ++depth_ <= kMaxJsonDepth; }
  bool end_object() override { return --depth_ > 0; }
  bool end_array() override { return --depth_ > 0; }

  bool key(string_t& name) override {
    if (depth_ == 1) key_ = name;
    return true;
  }

  bool parse_error(size_t position, const std::string& /*token*/, const Json::exception& /*error*/) override {
    fail(ErrorKind::kCorrupt, "{}: not valid JSON at byte {}", path_.string(), position);
  }

 private:
  template <class Value>
  bool offer(const Value& value) {
    if (depth_ == 1 && names_.contains(key_)) fields[key_] = value;
    return fields.size() < names_.size();
  }

  const std::filesystem::path& path_;
  const std::set<std::string>& names_;
  int depth_ = 0;
  std::string key_;  // The outermost object's last.
};

}  // namespace

Json read_json_fields(const std::filesystem::path& path, const std::set<std::string>& names) {
  std::ifstream stream(path, std::ios::binary);
  if (!stream) fail(ErrorKind::kIo, "cannot open {}", path.string());
  FieldPicker picker(path, names);
  Json::sax_parse(stream, &picker);
  return std::move(picker.fields);
}

}  // namespace coppice::server
