#include "base/json.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/utf16.h"

namespace coppice {
namespace {

// Checks syntax and depth without building anything.
class JsonChecker : public nlohmann::json_sax<nlohmann::json> {
 public:
  explicit JsonChecker(std::string_view origin) : origin_(origin) {}

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool key(string_t& /*name*/) override { return true; }
  bool start_object(size_t /*size*/) override { return enter(); }
  bool start_array(size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const nlohmann::json::exception& error) final {
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2);
    // The library goes on to quote the offending token, which may be huge or binary.
    fail(ErrorKind::kCorrupt, "{}: not valid JSON: {:.200}", origin_, reason.substr(0, reason.find("; last read")));
  }

 protected:
  bool enter() {
    if (++depth_ > kMaxJsonDepth) {
      fail(ErrorKind::kCorrupt, "{}: JSON is nested more than {} levels deep", origin_, kMaxJsonDepth);
    }
    return true;
  }

  bool leave() {
    depth_ -= 1;
    return true;
  }

  std::string_view origin_;

 private:
  int depth_ = 0;
};

// The library's own builder searches an ordered object for each new key, and copies all its values whenever it grows.
// This one keeps the members on a stack, and makes each container once, when it closes.
class OrderedJsonBuilder final : public JsonChecker {
 public:
  using JsonChecker::JsonChecker;

  Json take() { return std::move(values_.back()); }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(value); }
  bool start_object(size_t /*size*/) override { return open(); }
  bool start_array(size_t /*size*/) override { return open(); }

  bool key(string_t& name) override {
    if (values_.size() - starts_.back() == kMaxOrderedJsonKeys) {
      fail(ErrorKind::kCorrupt, "{}: a JSON object has more than {} keys", origin_, kMaxOrderedJsonKeys);
    }
    keys_.push_back(name);
    return true;
  }

  bool end_array() override {
    const auto first = values_.begin() + static_cast<ptrdiff_t>(starts_.back());
    return close(Json::array_t(std::make_move_iterator(first), std::make_move_iterator(values_.end())));
  }

  bool end_object() override {
    const size_t count = values_.size() - starts_.back();
    Json* values = values_.data() + starts_.back();
    std::string* keys = keys_.data() + (keys_.size() - count);
    // A repeated key keeps its first place and its last value.
    order_.resize(count);
    std::iota(order_.begin(), order_.end(), 0);
    std::sort(order_.begin(), order_.end(), [&](size_t one, size_t other) {
      const int comparison = keys[one].compare(keys[other]);
      return comparison != 0 ? comparison < 0 : one < other;
    });
    for (size_t i = count; i-- > 1;) {
      if (keys[order_[i]] != keys[order_[i - 1]]) continue;
      values[order_[i - 1]] = std::exchange(values[order_[i]], Json(Json::value_t::discarded));
    }
    Json::object_t object;
    object.reserve(count);
    for (size_t i = 0; i < count; ++i) {
      if (!values[i].is_discarded()) object.emplace_back(std::move(keys[i]), std::move(values[i]));
    }
    keys_.resize(keys_.size() - count);
    return close(std::move(object));
  }

 private:
  bool add(Json value) {
    values_.push_back(std::move(value));
    return true;
  }

  bool open() {
    starts_.push_back(values_.size());
    return enter();
  }

  bool close(Json container) {
    values_.resize(starts_.back());
    starts_.pop_back();
    return add(std::move(container)) && leave();
  }

  std::vector<Json> values_;       // The members of all the containers that are open,
  std::vector<std::string> keys_;  // and the keys of those that have one.
  std::vector<size_t> starts_;     // Where each container's members start in `values_`.
  std::vector<size_t> order_;
};

constexpr size_t kUnicodeEscapeSize = 6;

// The UTF-16 unit of the \uXXXX at `offset`, or 0 if there is none.
unsigned escaped_unit(std::string_view text, size_t offset) {
  if (offset + kUnicodeEscapeSize > text.size() || text.substr(offset, 2) != "\\u") return 0;
  unsigned unit = 0;
  std::from_chars(text.data() + offset + 2, text.data() + offset + kUnicodeEscapeSize, unit, 16);
  return unit;
}

// JavaScript and Python write half a surrogate pair when a string was cut within a character. Returns a copy with
// \uFFFD for each, if there is any.
std::optional<std::string> with_whole_characters(std::string_view text) {
  const auto is_high = [](unsigned unit) { return (unit & 0xFC00) == 0xD800; };
  const auto is_low = [](unsigned unit) { return (unit & 0xFC00) == 0xDC00; };
  std::optional<std::string> mended;
  for (size_t at = text.find('\\'); at != std::string_view::npos; at = text.find('\\', at + 2)) {
    const unsigned unit = escaped_unit(text, at);
    if (is_high(unit) && is_low(escaped_unit(text, at + kUnicodeEscapeSize))) {
      at += kUnicodeEscapeSize;
    } else if (is_high(unit) || is_low(unit)) {
      if (!mended) mended.emplace(text);
      mended->replace(at, kUnicodeEscapeSize, "\\uFFFD");
    }
  }
  return mended;
}

}  // namespace

Json parse_json(std::string_view text, std::string_view origin) {
  refuse_utf16(text, origin);
  const std::optional<std::string> mended = with_whole_characters(text);
  OrderedJsonBuilder builder(origin);
  nlohmann::json::sax_parse(mended ? std::string_view(*mended) : text, static_cast<JsonChecker*>(&builder));
  return builder.take();
}

nlohmann::json parse_json_table(std::string_view text, std::string_view origin) {
  refuse_utf16(text, origin);
  JsonChecker checker(origin);
  nlohmann::json::sax_parse(text, &checker);
  return nlohmann::json::parse(text);
}

std::string json_text(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace coppice
