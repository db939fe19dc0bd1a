#pragma once

#include <optional>

#include "text/jinja/value.h"

// Values as text, the way Python writes them.
namespace coppice::jinja {

// Python's str(), except that an undefined value is empty.
void print(const Value& value, Text& out);
Text to_text(const Value& value);
Text to_repr(const Value& value);

// The options of Python's json.dumps.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text item_separator{", "};
  Text key_separator{": "};
};

Text to_json_text(const Value& value, const JsonStyle& style);

}  // namespace coppice::jinja
