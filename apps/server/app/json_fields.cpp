#include "server/app/json_fields.h"

#include <fstream>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace coppice::server {
namespace {

// Each method returns whether to read on.
class ValueWalk final : public nlohmann::json_sax<Json> {
 public:
  ValueWalk(const std::filesystem::path& path, JsonVisitor visit) : path_(path), visit_(visit) {}

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t value) override { return offer(value); }
  bool number_unsigned(number_unsigned_t value) override { return offer(value); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& value) override { return offer(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_object(size_t /*size*/) override { return ++depth_ <= kMaxJsonDepth; }
  bool start_array(size_t /*size*/) override { return ++depth_ <= kMaxJsonDepth; }
  bool end_object() override { return --depth_ > 0; }
  bool end_array() override { return --depth_ > 0; }

  bool key(string_t& name) override {
    key_ = name;
    return true;
  }

  bool parse_error(size_t position, const std::string& /*token*/, const Json::exception& /*error*/) override {
    fail(ErrorKind::kCorrupt, "{}: not valid JSON at byte {}", path_.string(), position);
  }

 private:
  bool offer(Json value) { return visit_(depth_, key_, std::move(value)); }

  const std::filesystem::path& path_;
  JsonVisitor visit_;
  int depth_ = 0;
  std::string key_;
};

}  // namespace

void visit_json_file(const std::filesystem::path& path, JsonVisitor visit) {
  std::ifstream stream(path, std::ios::binary);
  if (!stream) fail(ErrorKind::kIo, "cannot open {}", path.string());
  ValueWalk walk(path, visit);
  Json::sax_parse(stream, &walk);
}

Json read_json_fields(const std::filesystem::path& path, const std::set<std::string>& names) {
  Json fields = Json::object();
  visit_json_file(path, [&](int depth, const std::string& key, Json value) {
    if (depth == 1 && names.contains(key)) fields[key] = std::move(value);
    return fields.size() < names.size();
  });
  return fields;
}

}  // namespace coppice::server
