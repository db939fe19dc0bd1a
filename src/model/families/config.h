#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace coppice {

// Typed access to an object of config.json. A null counts as missing, and errors name the file and the key.
class Config {
 public:
  Config(const Json& object, std::string origin);

  // The same object, but a key that it lacks is taken from `defaults`, which must outlast the result.
  Config with_defaults(const Json& defaults) const;

  const std::string& origin() const { return origin_; }
  bool has(const char* key) const { return find(key) != nullptr; }

  bool is_object(const char* key) const;

  // Without a fallback, the key is required.
  int count(const char* key, int limit, std::optional<int> fallback = std::nullopt) const;  // From 1 to `limit`.
  double positive(const char* key, std::optional<double> fallback = std::nullopt) const;
  double non_negative(const char* key) const;  // 0 if it is missing.
  std::vector<double> positives(const char* key, size_t size) const;
  std::vector<float> numbers(const char* key, size_t size) const;
  bool flag(const char* key, bool fallback) const;
  std::string text(const char* key, const std::optional<std::string>& fallback = std::nullopt) const;
  int index(const char* key, int limit, int fallback) const;  // From 0 to `limit`.
  // Refuses, as unsupported, a value that is none of these. A missing one is the first.
  std::string choice(const char* key, std::initializer_list<std::string_view> known) const;

  // These are empty if the key is missing.
  std::optional<Config> object(const char* key) const;
  std::vector<std::string> texts(const char* key) const;
  std::vector<int> indices(const char* key) const;
  std::vector<std::string> keys() const;

 private:
  const Json* find(const char* key) const;
  [[noreturn]] void reject(const char* key, std::string_view expected) const;

  const Json* object_;
  const Json* defaults_ = nullptr;
  std::string origin_;
};

}  // namespace coppice
