#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct pcre2_real_code_8;

namespace coppice {

// A regular expression as JSON Schema reads it: in ECMAScript's dialect, and matching anywhere in a text.
class SchemaPattern {
 public:
  // Throws kInvalidArgument if it is not one.
  explicit SchemaPattern(std::string source);

  const std::string& source() const { return source_; }
  // Nothing if the search takes more steps or memory than a text of this length is worth.
  std::optional<bool> matches(std::string_view text) const;

 private:
  std::string source_;
  std::shared_ptr<pcre2_real_code_8> code_;
};

// "Lu" for "Uppercase_Letter" or "gc=Lu", and so on. Any other name is returned as it is.
std::string_view short_category_name(std::string_view name);

}  // namespace coppice
