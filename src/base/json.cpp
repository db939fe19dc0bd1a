#include "base/json.h"

#include <limits>
#include <nlohmann/json.hpp>
#include <vector>

#include "base/error.h"

namespace coppice {
namespace {

// Walks the text without building anything, so that a hostile document costs neither stack nor quadratic time.
class JsonLimits final : public nlohmann::json_sax<nlohmann::json> {
 public:
  JsonLimits(std::string_view origin, size_t max_keys) : origin_(origin), max_keys_(max_keys) {}

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_object(size_t /*size*/) override { return enter(); }
  bool start_array(size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool key(string_t& /*name*/) override {
    if (++key_counts_.back() > max_keys_) {
      fail(ErrorKind::kCorrupt, "{}: a JSON object has more than {} keys", origin_, max_keys_);
    }
    return true;
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const nlohmann::json::exception& error) override {
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2);
    // The library goes on to quote the offending token, which may be huge or binary.
    fail(ErrorKind::kCorrupt, "{}: not valid JSON: {:.200}", origin_, reason.substr(0, reason.find("; last read")));
  }

 private:
  bool enter() {
    if (key_counts_.size() == kMaxJsonDepth) {
      fail(ErrorKind::kCorrupt, "{}: JSON is nested more than {} levels deep", origin_, kMaxJsonDepth);
    }
    key_counts_.push_back(0);
    return true;
  }

  bool leave() {
    key_counts_.pop_back();
    return true;
  }

  std::string_view origin_;
  size_t max_keys_;
  std::vector<size_t> key_counts_;
};

template <class Document>
Document parse_within_limits(std::string_view text, std::string_view origin, size_t max_keys) {
  JsonLimits limits(origin, max_keys);
  nlohmann::json::sax_parse(text, &limits);
  return Document::parse(text);
}

}  // namespace

Json parse_json(std::string_view text, std::string_view origin) {
  return parse_within_limits<Json>(text, origin, kMaxOrderedJsonKeys);
}

nlohmann::json parse_json_table(std::string_view text, std::string_view origin) {
  return parse_within_limits<nlohmann::json>(text, origin, std::numeric_limits<size_t>::max());
}

std::string json_text(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace coppice
